//! Which tool calls are allowed, and the bounds on rules and hooks.

use std::time::Duration;

use withy_policy::hooks::Hook;
use withy_policy::{Rule, Rules};

use crate::error::{PlanError, shorten};
use crate::{command, limits};

const MAX_RULES: usize = 10_000;
const MAX_HOOKS: usize = 200;
/// The default timeout of a hook, as in Claude Code.
pub const HOOK_TIMEOUT: Duration = Duration::from_mins(10);
pub const MAX_HOOK_TIMEOUT: Duration = Duration::from_hours(1);

/// Which tool calls are allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Permissions {
    /// The rules of every source.
    pub rules: Rules,
    /// Whether a request waits for an answer even if nobody is attached.
    pub wait: bool,
    /// How long a request waits, in whole milliseconds.
    pub expiry: Duration,
}

impl Default for Permissions {
    fn default() -> Self {
        Self { rules: Rules::default(), wait: false, expiry: limits::EXPIRY.default }
    }
}

pub fn add_rule(rules: &mut Vec<Rule>, rule: Rule) -> Result<(), PlanError> {
    if rules.len() >= MAX_RULES {
        return Err(PlanError::new(
            "there are over 10,000 permission rules in all",
            "cover several with a pattern, such as \"Bash(npm run *)\"",
        ));
    }
    rules.push(rule);
    Ok(())
}

pub fn bad_rule(error: &dyn std::fmt::Display) -> PlanError {
    PlanError::new(
        shorten(&error.to_string()),
        "write `Tool` or `Tool(pattern)`, such as \"Read(./secrets/**)\" or \"Bash(terraform *)\"",
    )
}

/// Adds `hook`, unless another source has the same one.
pub fn add_hook(hooks: &mut Vec<Hook>, hook: Hook) -> Result<(), PlanError> {
    command::required(&hook.command)?;
    hook_timeout(limits::milliseconds(hook.timeout))?;
    hook.check().map_err(|fault| bad_hook(&fault))?;
    let is_same = |known: &Hook| {
        (&known.event, &known.matcher, &known.command, &known.condition, &known.folder)
            == (&hook.event, &hook.matcher, &hook.command, &hook.condition, &hook.folder)
    };
    if let Some(known) = hooks.iter_mut().find(|known| is_same(known)) {
        if known.is_untrusted && !hook.is_untrusted {
            *known = hook;
        }
        return Ok(());
    }
    if hooks.len() >= MAX_HOOKS {
        return Err(PlanError::new(
            "there are over 200 hooks in all",
            "combine some into one script",
        ));
    }
    hooks.push(hook);
    Ok(())
}

pub fn bad_hook(error: &dyn std::fmt::Display) -> PlanError {
    PlanError::new(
        format!("cannot use the hook: {}", shorten(&error.to_string())),
        "a matcher is a list of tools, such as \"Edit|Write\", or a regular expression",
    )
}

pub fn hook_timeout(milliseconds: u64) -> Result<Duration, PlanError> {
    let time = Duration::from_millis(milliseconds);
    Some(time).filter(|time| !time.is_zero() && *time <= MAX_HOOK_TIMEOUT).ok_or_else(|| {
        PlanError::new(
            "a hook's `timeout` is out of range",
            "give a duration from \"1ms\" to \"1h\"",
        )
    })
}
