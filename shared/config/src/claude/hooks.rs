//! Reads the hooks of a settings file.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use withy_policy::hooks::{Hook, HookEvent};
use withy_policy::{Effect, Rule};
use withy_run::settings::permissions::{self, HOOK_TIMEOUT, MAX_HOOK_TIMEOUT};
use withy_run::{PlanError, command, words};

use super::ClaudeFile;
use super::reader::{Reader, items};

impl Reader<'_> {
    /// Warns that the user's personal `PreToolUse` hooks don't apply: they need a desktop and a home, which a job lacks.
    pub(super) fn desktop_hooks(&self, events: &Value, file: &mut ClaudeFile) {
        let event = HookEvent::PreToolUse.to_string();
        let guards = BTreeSet::from_iter((!items(&events[&event]).is_empty()).then_some(event));
        let what = "these hooks are your personal Claude Code hooks, and don't apply to withy's agents until you \
            copy them to withy's config";
        file.warnings.extend(self.warning(what, &guards));
    }

    pub(super) fn hooks(&self, events: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        let mut skipped = BTreeSet::new();
        let mut widened = BTreeSet::new();
        if !events.is_null() && !events.is_object() {
            skipped.insert("hooks".to_owned());
        }
        for (name, groups) in events.as_object().into_iter().flatten() {
            for group in items(groups) {
                let (Ok(event), Some(handlers)) = (name.parse(), group["hooks"].as_array()) else {
                    skipped.insert(name.clone());
                    continue;
                };
                for handler in handlers {
                    let timeout = self.timeout(&handler["timeout"])?;
                    let Some(mut hook) = self.hook(event, group, handler, timeout) else {
                        skipped.insert(format!("{name} ({})", kind(handler)));
                        continue;
                    };
                    // JavaScript's regexes have lookaround, and withy's don't. Match all tools rather than lose a guard.
                    if hook.check().is_err() {
                        widened.insert(std::mem::take(&mut hook.matcher));
                    }
                    permissions::add_hook(&mut file.hooks, hook)
                        .map_err(|error| self.blame(self.find(name, 0), error))?;
                }
            }
        }
        file.warnings
            .extend(self.warning("skipped hooks of kinds that withy does not support", &skipped));
        let widened =
            self.warning("hooks run for all tools, as withy cannot read their matchers", &widened);
        file.warnings.extend(widened);
        Ok(())
    }

    fn hook(
        &self,
        event: HookEvent,
        group: &Value,
        handler: &Value,
        timeout: Duration,
    ) -> Option<Hook> {
        if kind(handler) != "command" {
            return None;
        }
        let mut command = command::required(handler["command"].as_str()?).ok()?;
        if let Some(arguments) = handler["args"].as_array() {
            let arguments = arguments.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
            let words = [command.as_str()].into_iter().chain(arguments).map(shell_word);
            command = words.collect::<Vec<_>>().join(" ");
        }
        let is_rule = |text: &&str| Rule::parse(Effect::Deny, text, self.origin.clone()).is_ok();
        Some(Hook {
            event,
            matcher: group["matcher"].as_str().unwrap_or_default().to_owned(),
            command,
            timeout,
            source: self.origin.name.clone(),
            folder: self.folder().trim_end_matches('/').into(),
            condition: handler["if"].as_str().filter(is_rule).map(str::to_owned),
            is_untrusted: false,
        })
    }

    fn timeout(&self, value: &Value) -> Result<Duration, PlanError> {
        match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) {
            // Many files give milliseconds by mistake, hence the cap.
            Some(seconds) if seconds > 0.0 => {
                Ok(Duration::from_secs(seconds.ceil() as u64).min(MAX_HOOK_TIMEOUT))
            }
            None if !value.is_null() => {
                Err(self.refuse("timeout", "of a hook is not a number", "give seconds, such as 30"))
            }
            _ => Ok(HOOK_TIMEOUT),
        }
    }
}

/// The handler's type. An async hook can block nothing, so it counts as a separate, unsupported kind.
fn kind(handler: &Value) -> &str {
    if handler["async"] == true { "async" } else { handler["type"].as_str().unwrap_or("command") }
}

/// Shell-quotes one of a hook's `args`, leaving only `${CLAUDE_PROJECT_DIR}` to be expanded.
fn shell_word(word: &str) -> String {
    words::shell_quoted(word).replace("${CLAUDE_PROJECT_DIR}", "'\"$CLAUDE_PROJECT_DIR\"'")
}
