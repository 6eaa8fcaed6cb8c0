//! Reads one agent file. If a key that limits the role can't be read with certainty, the whole file is rejected.

use std::ops::Range;
use std::path::Path;

use withy_run::error::{PlanError, quote};
use withy_run::{Role, limits};

use super::tools;
use crate::markdown::{self, Document, Field};

const MAX_NAME_CHARS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 1000;
/// The keys that limit a role.
const LIMITING: [&str; 5] =
    ["tools", "allowedTools", "disallowedTools", "maxTurns", "permissionMode"];
/// The keys that would change what a role does, but that withy ignores.
const UNUSED: [&str; 4] = ["hooks", "mcpServers", "skills", "initialPrompt"];
const OTHERS: [&str; 13] = [
    "name",
    "description",
    "model",
    "color",
    "memory",
    "background",
    "effort",
    "isolation",
    "omitClaudeMd",
    "version",
    "category",
    "author",
    "tags",
];

/// A role as its file has it.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleFile {
    pub role: Role,
    /// `built-in`, or the file's path from the project's root or from `~`.
    pub source: String,
    /// The model's name or alias in the file, which the config's `[models]` may map.
    pub(crate) model: Option<String>,
}

/// Why a file could not be read as a role, and the name that the role would have had.
pub struct Unread {
    pub name: String,
    pub error: PlanError,
}

pub fn read(source: &str, text: &str) -> Result<RoleFile, Unread> {
    let path = Path::new(source);

    let keys = [&LIMITING[..], &UNUSED, &OTHERS].concat();
    let unread = |cause: &str, remedy| Unread {
        name: likely_name(path, text),
        error: PlanError::new(cause, remedy).in_file(path, text, 0..0),
    };
    let document = match markdown::parse(text, &keys, "description") {
        Ok(Some(document)) if document.fields.iter().any(|field| !field.key.is_empty()) => document,
        Ok(_) => {
            return Err(unread(
                "it has no frontmatter",
                "begin it with `---`, `name: ...`, `description: ...` and `---`",
            ));
        }
        Err(()) => {
            return Err(unread("its frontmatter is never closed", "end it with a line of `---`"));
        }
    };
    let name = document.text("name").unwrap_or_else(|| likely_name(path, ""));
    if let Some((error, span)) = overlooked_limit(text, document.body) {
        return Err(Unread { name, error: error.in_file(path, text, span) });
    }
    let role = role(&name, &document).map_err(|(field, error)| Unread {
        name,
        error: error.in_file(path, text, field.span.clone()),
    })?;
    let model = document.text("model").filter(|word| !word.eq_ignore_ascii_case("inherit"));
    Ok(RoleFile { role, source: source.to_owned(), model })
}

/// The name of a file's role, even if the file is too broken to be read.
pub fn likely_name(path: &Path, text: &str) -> String {
    let named = text
        .lines()
        .find_map(|line| line.trim().strip_prefix("name")?.trim_start().strip_prefix(':'));
    let named = named.map(|name| name.trim().trim_matches(['"', '\'']).to_owned());
    named.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned())
}

/// Finds a line that was meant to limit the role, but would be read as part of its description or its instructions.
fn overlooked_limit(text: &str, body: &str) -> Option<(PlanError, Range<usize>)> {
    let head = text.trim_end().len() - body.len();
    // A `---` in a description ends the frontmatter early, so look up to the next one too.
    let tail = body
        .split_once("\n---")
        .map_or(0, |(tail, _)| if tail.contains("```") { 0 } else { tail.len() });
    let mut end = 0;
    text.get(..head + tail)?.split_inclusive('\n').find_map(|line| {
        let start = end;
        end += line.len();
        let (key, rest) = LIMITING.iter().find_map(|key| Some((key, line.strip_prefix(key)?)))?;
        let error = match rest.trim_start().starts_with([':', '：', '=']) {
            true if start >= head => PlanError::new(
                format!("`{key}` comes after the `---` that ends the frontmatter"),
                "remove that `---`",
            ),
            false if start < head && rest.starts_with(char::is_whitespace) => PlanError::new(
                format!("`{key}` has no colon after it"),
                format!("write `{key}: ...`"),
            ),
            _ => return None,
        };
        Some((error, start..start + line.trim_end().len()))
    })
}

type Misread<'a> = (&'a Field<'a>, PlanError);

fn role<'a>(name: &str, document: &'a Document<'a>) -> Result<Role, Misread<'a>> {
    if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        let field = document.all("name").next().unwrap_or(&document.fields[0]);
        return Err((
            field,
            PlanError::new("its name can't be used", "give a short one, such as `code-reviewer`"),
        ));
    }
    let mut unknown = document.fields.iter().filter(|field| field.key.is_empty());
    if let Some((field, key)) = unknown.find_map(|field| Some((field, field.resembles(&LIMITING)?)))
    {
        return Err((
            field,
            PlanError::new(
                format!("unknown key {}", quote(field.name)),
                format!("did you mean `{key}`?"),
            ),
        ));
    }
    let listed = only(document, &["tools", "allowedTools"])?.map(list).transpose()?;
    let disallowed =
        only(document, &["disallowedTools"])?.map(list).transpose()?.unwrap_or_default();
    let max_turns = only(document, &["maxTurns"])?.map(|field| {
        limits::TASK
            .max_turns
            .read(field.text().parse().unwrap_or(0))
            .map_err(|error| (field, error))
    });
    let is_read_only =
        document.text("permissionMode").is_some_and(|mode| mode.eq_ignore_ascii_case("plan"));
    let tools::Granted { tools, delegates, mut warnings } =
        tools::grant(listed, &disallowed, is_read_only);
    let unused = UNUSED.into_iter().filter(|key| document.all(key).next().is_some());
    warnings.extend(unused.map(|key| format!("its `{key}` has no effect in withy")));
    let effort = document.text("effort").map(|word| word.parse::<withy_run::Effort>());
    warnings.extend(
        effort
            .iter()
            .filter_map(|it| Some(format!("its `effort` has no effect: {}", it.as_ref().err()?))),
    );
    Ok(Role {
        name: name.to_owned(),
        effort: effort.and_then(Result::ok),
        description: document
            .text("description")
            .unwrap_or_default()
            .chars()
            .take(MAX_DESCRIPTION_CHARS)
            .collect(),
        instructions: document.body.to_owned(),
        tools,
        delegates,
        model: None,
        max_turns: max_turns.transpose()?,
        warnings,
    })
}

/// The one field that has any of `keys`.
fn only<'a>(
    document: &'a Document<'a>,
    keys: &[&str],
) -> Result<Option<&'a Field<'a>>, Misread<'a>> {
    let mut fields = document.fields.iter().filter(|field| keys.contains(&field.key));
    match (fields.next(), fields.next()) {
        (_, Some(second)) => {
            Err((second, PlanError::new(format!("`{}` is given twice", keys[0]), "keep one")))
        }
        (first, None) => Ok(first),
    }
}

fn list<'a>(field: &'a Field<'a>) -> Result<Vec<String>, Misread<'a>> {
    // Reject tables: `write: false` would be read as a tool to grant.
    let is_name = |item: &String| {
        !item.starts_with(['{', '[']) && !item.split('(').next().is_some_and(|it| it.contains(": "))
    };
    field.list().filter(|items| items.iter().all(is_name)).ok_or_else(|| {
        let cause = format!("its `{}` can't be read as a list of tools", field.key);
        (field, PlanError::new(cause, "write it like `tools: Read, Grep, Glob`"))
    })
}
