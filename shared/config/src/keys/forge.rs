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
    /// Which API it has.
    pub kind: Option<ForgeKind>,
    /// The address of its pages. That of the kind "github" is https://github.com unless one is given.
    pub url: Option<String>,
    /// The variable that holds its token.
    pub token_env: Option<String>,
    /// The id of a GitHub App to act as, in place of a token.
    pub app_id: Option<u64>,
    /// The whole path of that App's private key.
    pub app_key_file: Option<String>,
    /// For `serve forge`: the repositories that it works on, as OWNER/NAME.
    #[serde(default)]
    pub repositories: Vec<String>,
    /// For `serve forge`: the label that starts a run. The default is "withy".
    pub label: Option<String>,
    /// For `serve forge`: the variable that holds the secret which signs its webhooks.
    pub webhook_secret_env: Option<String>,
}
