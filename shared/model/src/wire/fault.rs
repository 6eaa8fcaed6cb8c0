//! Reads what a provider's error means.

use serde_json::Value;

use super::text_of;
use crate::Cause;

const QUOTA_CODES: &[&str] = &[
    "billing_error",
    "billing_not_active",
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit",
];
const QUOTA_PHRASES: &[&str] = &[
    "credit balance",
    "usage limit",
    "spend limit",
    "exceeded your current quota",
    "insufficient_quota",
];
/// Signs of a temporary rate limit. Gemini words one just as OpenAI words an exhausted quota.
const RATE_PHRASES: &[&str] =
    &["per min", "per-min", "per_min", "perminute", "/min", "per sec", "retry in", "try again in"];
const OVERLOAD_WORDS: &[&str] = &["overloaded", "rate_limit", "rate limit", "slow_down"];
const LASTING_CODES: &[&str] =
    &["invalid_prompt", "bio_policy", "data_residency_mismatch", "invalid_image"];
const KEY_CODES: &[&str] = &["authentication_error", "permission_error", "invalid_api_key"];
const OVERFLOW_CODES: &[&str] =
    &["context_length_exceeded", "exceed_context_size", "request_too_large"];
const OVERFLOW_PHRASES: &[&str] =
    &["prompt is too long", "context length", "context window", "context size"];
const ABSENT_PHRASES: &[&str] = &["not found", "not exist", "unknown", "no such", "invalid model"];

/// Why one attempt failed. Its text is the server's own, and may hold the key.
#[derive(Debug)]
pub struct Fault {
    pub cause: Cause,
    pub text: String,
    /// Unset if the fault came inside a successful response.
    pub status: Option<u16>,
}

/// An error body, whichever of the usual shapes it came in.
struct Complaint {
    message: String,
    /// Its type and codes together, since servers disagree on which holds what.
    codes: String,
    is_about_model: bool,
}

impl Fault {
    pub(crate) fn new(cause: Cause, text: impl Into<String>) -> Fault {
        Fault { cause, text: text.into(), status: None }
    }

    pub(crate) fn passing(text: impl Into<String>) -> Fault {
        Fault::new(Cause::Passing, text)
    }

    pub(super) fn ended_early() -> Fault {
        Fault::passing("the reply ended before it was complete")
    }

    pub(super) fn not_a_reply(body: &str) -> Fault {
        Fault::new(
            Cause::BadReply,
            format!("the answer is not a model's reply: {}", describe(body)),
        )
    }

    /// An error inside a successful response. It is treated as transient unless it is known to be permanent.
    pub(super) fn in_reply(body: &Value) -> Fault {
        let complaint = Complaint::read(body);
        let cause = complaint
            .final_cause()
            .or_else(|| complaint.says(OVERFLOW_PHRASES).then_some(Cause::Overflow));
        Fault::new(cause.unwrap_or(Cause::Passing), complaint.message)
    }

    /// A response with an error status.
    pub fn from_status(status: u16, body: &str) -> Fault {
        let complaint = match serde_json::from_str(body) {
            Ok(value) => Complaint::read(&value),
            Err(_) => Complaint::read(&describe(body).into()),
        };
        let cause = complaint.final_cause().unwrap_or_else(|| match status {
            402 => Cause::Quota,
            400 | 403 if complaint.says(QUOTA_PHRASES) => Cause::Quota,
            429 if complaint.says(QUOTA_PHRASES) && !has_any(body, RATE_PHRASES) => Cause::Quota,
            401 | 403 => Cause::BadKey,
            // llama.cpp returns 500 for this, although it is permanent.
            500 if complaint.says(&["image input is not supported"]) => Cause::BadRequest,
            413 => Cause::Overflow,
            400 | 422 if complaint.says(OVERFLOW_PHRASES) => Cause::Overflow,
            400 | 404 if complaint.is_unknown_model() => Cause::UnknownModel,
            408 | 409 | 429 | 500 | 502.. => Cause::Passing,
            _ => Cause::BadRequest,
        });
        Fault { status: Some(status), ..Fault::new(cause, complaint.message) }
    }

    /// Whether the server lacks the route, as opposed to the model.
    pub(crate) fn is_missing_route(&self) -> bool {
        self.cause == Cause::BadRequest && matches!(self.status, Some(404 | 405 | 501))
    }
}

impl Complaint {
    fn read(body: &Value) -> Complaint {
        // Gemini wraps its error in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let message =
            [&error["message"], &body["message"], &error["detail"]].into_iter().find_map(text_of);
        let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
        let mut message =
            message.or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter has the provider's own error here.
        if let Some(raw) = text_of(&error["metadata"]["raw"]) {
            message += ": ";
            message += &serde_json::from_str(raw)
                .map_or_else(|_| raw.to_owned(), |raw| Complaint::read(&raw).message);
        }
        Complaint {
            message,
            codes: codes.into_iter().filter_map(text_of).collect::<Vec<_>>().join(" "),
            is_about_model: error["param"] == "model",
        }
    }

    /// The cause, if the error's code determines it whatever the HTTP status.
    fn final_cause(&self) -> Option<Cause> {
        let known = [
            (&["misalignment_policy_violation"][..], Cause::Blocked),
            (LASTING_CODES, Cause::BadRequest),
            (QUOTA_CODES, Cause::Quota),
            (KEY_CODES, Cause::BadKey),
            (OVERFLOW_CODES, Cause::Overflow),
            (&["model_not_found"], Cause::UnknownModel),
        ];
        known
            .into_iter()
            .find(|(codes, _)| codes.iter().any(|code| self.codes.contains(code)))
            .map(|(_, cause)| cause)
    }

    fn is_unknown_model(&self) -> bool {
        // Anthropic's whole message is "model: NAME". A message that quotes the route is about the route.
        let is_absent = self.message.starts_with("model: ") || self.says(ABSENT_PHRASES);
        is_absent && (self.is_about_model || self.says(&["model"])) && !self.says(&["/responses"])
    }

    fn says(&self, phrases: &[&str]) -> bool {
        has_any(&self.message, phrases)
    }
}

/// Whether a stream event is an overload or rate limit error.
pub(super) fn is_overload(event: &Value) -> bool {
    let holders = [event, &event["response"], &event["choices"][0]];
    let holder = holders.into_iter().find(|holder| !holder["error"].is_null());
    holder.or((event["type"] == "error").then_some(event)).is_some_and(|holder| {
        let complaint = Complaint::read(holder);
        complaint.final_cause().is_none()
            && (has_any(&complaint.codes, OVERLOAD_WORDS)
                || complaint.says(OVERLOAD_WORDS)
                || matches!(holder["error"]["code"].as_u64(), Some(429 | 529)))
    })
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// A body that is not JSON. Of a web page, only the title tells the reader anything.
fn describe(body: &str) -> String {
    let body = body.trim();
    if !body.starts_with('<') {
        return body.to_owned();
    }
    match body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")) {
        Some((title, _)) => format!("an HTML page titled \"{}\"", title.trim()),
        None => "an HTML page".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_classed_by_status_code_and_words() {
        let spend = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
        for (status, error, cause) in [
            (401, json!({"message": "no"}), Cause::BadKey),
            (403, json!("no"), Cause::BadKey),
            (402, json!({}), Cause::Quota),
            (429, spend, Cause::Quota),
            (429, json!({"type": "insufficient_quota", "code": null}), Cause::Quota),
            (429, json!({"code": "project_spend_limit_exceeded"}), Cause::Quota),
            (400, json!({"message": "Your credit balance is too low"}), Cause::Quota),
            (
                429,
                json!({"code": "rate_limit_exceeded", "message": "usage limit per minute"}),
                Cause::Passing,
            ),
            (529, json!({"type": "overloaded_error"}), Cause::Passing),
            (408, json!(null), Cause::Passing),
            (400, json!({"message": "prompt is too long: 9 > 8"}), Cause::Overflow),
            (400, json!({"code": "context_length_exceeded"}), Cause::Overflow),
            (400, json!({"type": "exceed_context_size_error", "code": 400}), Cause::Overflow),
            (404, json!({"type": "not_found_error", "message": "model: m"}), Cause::UnknownModel),
            (400, json!({"message": "max_tokens: required"}), Cause::BadRequest),
        ] {
            assert_eq!(
                Fault::from_status(status, &json!({"error": error}).to_string()).cause,
                cause,
                "{error}"
            );
        }
    }

    #[test]
    fn an_unknown_model_is_not_a_missing_route() {
        for (status, body, is_missing) in [
            (404, "", true),
            (404, r#"{"detail": "Not Found"}"#, true),
            (404, "<html><title>404</title>No model here, not found</html>", true),
            (404, r#"{"error": {"message": "/models/v1/responses not found"}}"#, true),
            (405, "Method Not Allowed", true),
            (501, "{}", true),
            (404, r#"{"error": {"code": "model_not_found", "message": "no"}}"#, false),
            (404, r#"{"object": "error", "message": "The model `m` does not exist."}"#, false),
            (404, r#"{"error": "model 'm' not found"}"#, false),
            (500, "", false),
        ] {
            assert_eq!(
                Fault::from_status(status, body).is_missing_route(),
                is_missing,
                "{status} {body}"
            );
        }
    }

    #[test]
    fn a_429_is_spent_quota_by_its_words_unless_the_limit_lifts_by_itself() {
        let spent = "You exceeded your current quota, please check your plan and billing details.";
        for (error, cause) in [
            (json!({"type": "rate_limit_error", "message": spent}), Cause::Quota),
            (json!("upstream said: insufficient_quota"), Cause::Quota),
            (json!("Your credit balance is too low"), Cause::Quota),
            (json!(format!("{spent} Please retry in 34s.")), Cause::Passing),
            (
                json!({"message": spent, "details": [{"quotaId": "RequestsPerMinute"}]}),
                Cause::Passing,
            ),
            (json!("Usage limit reached on tokens per min (TPM)"), Cause::Passing),
            (json!("Too many requests"), Cause::Passing),
        ] {
            let body = json!({"error": error}).to_string();
            assert_eq!(Fault::from_status(429, &body).cause, cause, "{error}");
        }
    }

    #[test]
    fn an_overload_is_told_from_other_events_in_every_format() {
        for (event, expected) in [
            (json!({"type": "error", "error": {"type": "overloaded_error"}}), true),
            (json!({"type": "error", "code": "rate_limit_exceeded"}), true),
            (json!({"response": {"error": {"code": "server_is_overloaded"}}}), true),
            (json!({"choices": [{"error": {"code": 429}}]}), true),
            (json!({"error": {"type": "api_error"}}), false),
            (json!({"error": {"type": "rate_limit_error", "code": "spend_limit"}}), false),
            (json!({"delta": {"text": "overloaded"}, "error": null}), false),
        ] {
            assert_eq!(is_overload(&event), expected, "{event}");
        }
    }
}
