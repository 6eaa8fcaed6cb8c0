//! Reads a hook's exit code and output, as Claude Code does.

use serde_json::Value;

/// The exit code by which a hook objects.
const OBJECTS: i32 = 2;
const TEXT_CHARS: usize = 10_000;
const NO_REASON: &str = "it gave no reason";

/// What a hook said.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// Why the call, or the work, is not acceptable.
    pub objection: Option<String>,
    /// Set if the agent must stop altogether. Holds the reason, which may be empty.
    pub halt: Option<String>,
    pub decision: Option<HookDecision>,
    /// Replaces all of the call's input.
    pub updated_input: Option<Value>,
    /// Extra text for the agent.
    pub context: Option<String>,
    /// A message for the user.
    pub message: Option<String>,
}

/// What a hook that does not object says of a call's permission.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookDecision {
    Allow,
    /// Ask a person, for this reason. Ordered after `Allow`, so that it wins over another hook's `Allow`.
    Ask(String),
}

impl Answer {
    pub fn read(code: i32, stdout: &str, stderr: &str) -> Answer {
        let stdout = stdout.trim();
        let mut values = serde_json::Deserializer::from_str(stdout).into_iter::<Value>();
        let mut answer = match stdout.starts_with('{').then(|| values.next()).flatten() {
            Some(Ok(json)) => Answer::of_json(&json),
            // Broken JSON that looks like a veto counts as one: a script may have pasted in a path with a quote.
            Some(Err(_))
                if [r#""deny""#, r#""block""#, r#""ok""#]
                    .iter()
                    .any(|word| stdout.contains(word)) =>
            {
                let objection = bounded(&format!("its answer is not valid JSON: {stdout}"));
                Answer { objection, ..Answer::default() }
            }
            _ => Answer::default(),
        };
        if code == OBJECTS {
            let reason = bounded(stderr).or(answer.objection).or_else(|| bounded(stdout));
            answer.objection = Some(reason.unwrap_or_else(|| NO_REASON.into()));
        }
        answer
    }

    /// The objection of a check hook that failed as `end` says. Uses both streams, since linters write to either.
    pub fn failure(stdout: &str, stderr: &str, end: &str) -> Answer {
        let said = bounded(&format!("{stdout}\n{stderr}"));
        Answer { objection: said.or_else(|| Some(format!("it {end}"))), ..Answer::default() }
    }

    /// The answer without anything that allows a call, changes it or adds context. Used for untrusted hooks.
    pub fn restricting(self) -> Answer {
        let decision = self.decision.filter(|decision| *decision != HookDecision::Allow);
        Answer { decision, updated_input: None, context: None, ..self }
    }

    fn of_json(json: &Value) -> Answer {
        let text = |value: &Value| value.as_str().and_then(bounded);
        let specific = &json["hookSpecificOutput"];
        let reason = text(&specific["permissionDecisionReason"]).or_else(|| text(&json["reason"]));
        let reason = reason.unwrap_or_else(|| NO_REASON.into());
        let permission = specific["permissionDecision"].as_str();
        let objects =
            permission == Some("deny") || json["decision"] == "block" || json["ok"] == false;
        Answer {
            decision: match permission {
                Some("ask" | "defer") => Some(HookDecision::Ask(reason.clone())),
                Some("allow") => Some(HookDecision::Allow),
                _ => (json["decision"] == "approve").then_some(HookDecision::Allow),
            },
            objection: objects.then_some(reason),
            halt: (json["continue"] == false)
                .then(|| text(&json["stopReason"]).unwrap_or_default()),
            updated_input: specific.get("updatedInput").filter(|input| !input.is_null()).cloned(),
            context: text(&specific["additionalContext"]),
            message: text(&json["systemMessage"]),
        }
    }
}

/// Shortens a long text, keeping both ends since test runners print their summary last. `None` if it is blank.
fn bounded(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty()).then(|| crate::cut(text, TEXT_CHARS, "\n[…]\n"))
}
