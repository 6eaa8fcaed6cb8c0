//! The keys of one `[forges.NAME]`.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitea,
    Forgejo,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a forge")]
pub struct ForgeKeys {
    /// The kind of forge.
    pub kind: Option<ForgeKind>,
    /// The forge's web address. For "github", the default is https://github.com.
    pub url: Option<String>,
    /// The environment variable that holds the forge's token.
    pub token_env: Option<String>,
    /// The id of a GitHub App to act as, in place of a token.
    pub app_id: Option<u64>,
    /// The absolute path of the GitHub App's private key.
    pub app_key_file: Option<String>,
    /// For `serve forge`: the repositories to work on, as OWNER/NAME.
    #[serde(default)]
    pub repositories: Vec<String>,
    /// For `serve forge`: the label that starts a run. The default is "withy".
    pub label: Option<String>,
    /// For `serve forge`: the environment variable that holds the webhook secret.
    pub webhook_secret_env: Option<String>,
}
