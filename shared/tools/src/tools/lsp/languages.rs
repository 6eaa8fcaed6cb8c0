//! Which language servers there are for a file.

use super::client::Client;
use crate::{error::ToolError, target::Target, tools::Context};

const PYTHON: &[&str] =
    &["pyright-langserver --stdio", "basedpyright-langserver --stdio", "ty server", "pylsp"];
const TYPESCRIPT: &[&str] = &["typescript-language-server --stdio", "vtsls --stdio"];
/// The endings of files' names, the protocol's name for their language, and the servers to try in turn.
const LANGUAGES: [(&str, &str, &[&str]); 15] = [
    ("rs", "rust", &["rust-analyzer"]),
    ("py pyi", "python", PYTHON),
    ("ts mts cts", "typescript", TYPESCRIPT),
    ("tsx", "typescriptreact", TYPESCRIPT),
    ("js mjs cjs", "javascript", TYPESCRIPT),
    ("jsx", "javascriptreact", TYPESCRIPT),
    ("go", "go", &["gopls"]),
    ("c h", "c", &["clangd"]),
    ("cc cpp cxx hh hpp", "cpp", &["clangd"]),
    ("java", "java", &["jdtls"]),
    ("cs", "csharp", &["csharp-ls"]),
    ("rb", "ruby", &["ruby-lsp", "solargraph stdio"]),
    ("php", "php", &["intelephense --stdio", "phpactor language-server"]),
    ("swift", "swift", &["sourcekit-lsp"]),
    ("lua", "lua", &["lua-language-server"]),
];

pub(super) struct Language {
    pub id: &'static str,
    pub commands: &'static [&'static str],
}

impl Language {
    pub(super) fn of(file: &Target) -> Result<Language, ToolError> {
        let ending = file.relative().extension().unwrap_or_default();
        let found =
            LANGUAGES.iter().find(|(endings, ..)| endings.split(' ').any(|it| ending == it));
        let &(_, id, commands) = found.ok_or_else(|| {
            ToolError::Advice(format!(
                "No language server is known for `{}`. Use Grep.",
                file.name()
            ))
        })?;
        Ok(Language { id, commands })
    }

    /// Starts the first server that works. A name on PATH may be only a stub for one that is not installed.
    pub(super) async fn start(&self, context: &Context) -> Result<Client, ToolError> {
        let mut faults = String::new();
        for command in self.commands {
            match Client::start(context, command).await {
                Ok(client) => return Ok(client),
                Err(why) if why.ends_with("not found") => {
                    faults += &format!("\n`{command}`: not on PATH")
                }
                Err(why) => faults += &format!("\n`{command}`: {why}"),
            }
        }
        Err(ToolError::Advice(format!(
            "No language server for {} could be started. Use Grep.{faults}",
            self.id
        )))
    }
}
