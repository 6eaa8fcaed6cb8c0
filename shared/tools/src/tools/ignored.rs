//! Asks git what it ignores. Only git knows all of its lists, and which files it tracks anyway.

use std::{collections::HashSet, time::Duration};

use withy_sandbox::Command;

use crate::tools::Context;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// An ignored folder is one entry, so a real list is far shorter.
const LIST_BYTES: usize = 8 << 20;

/// What to add to the result of a write: a warning if git ignores the target, else nothing.
pub(crate) async fn warning(context: &Context) -> &'static str {
    match git(context, r#"exec git check-ignore -q -- "$WITHY_PATH""#).await {
        Some(_) => " Git ignores this file, so it won't land in the result.",
        None => "",
    }
}

/// The ignored files and folders below the target, relative to it. Empty if git cannot say.
pub(crate) async fn below(context: &Context) -> HashSet<String> {
    let script = r#"exec git -C "$WITHY_PATH" ls-files -z --others --ignored --exclude-standard \
        --directory 2>/dev/null"#;
    let list = git(context, script).await.unwrap_or_default();
    list.split_terminator('\0').map(|path| path.trim_end_matches('/').to_owned()).collect()
}

/// The output of a script that succeeded.
async fn git(context: &Context, script: &str) -> Option<String> {
    // The path travels as data, and `./` keeps git from reading a leading colon as magic.
    let env = vec![("WITHY_PATH".into(), format!("./{}", context.target.name()))];
    let command = Command { env, ..Command::new(script, TIME_LIMIT, LIST_BYTES) };
    let output = context.sandbox.run(command, &context.cancel).await.ok()?;
    output.end.is_success().then_some(output.text)
}
