//! The gateway's own errors, in the shape that a provider's clients can read.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use withy_model::{Format, REFUSAL_HEADER};

/// Tells the providers' SDKs whether to try again.
pub(crate) const SHOULD_RETRY: &str = "x-should-retry";

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Refusal {
        Refusal { status, message: message.into() }
    }

    pub fn paused(message: String) -> Refusal {
        Refusal::new(StatusCode::PAYMENT_REQUIRED, message)
    }

    pub fn forbidden(message: String) -> Refusal {
        Refusal::new(StatusCode::FORBIDDEN, message)
    }

    pub fn into_response(self, format: Format) -> Response {
        let Refusal { status, message } = self;
        let (kind, word) = match status.as_u16() {
            401 => ("authentication_error", None),
            402 => ("billing_error", Some("paused")),
            403 => ("permission_error", Some("forbidden")),
            404 => ("not_found_error", None),
            413 => ("request_too_large", None),
            429 => ("rate_limit_error", None),
            504 => ("timeout_error", None),
            500.. => ("api_error", None),
            _ => ("invalid_request_error", None),
        };
        let body = match format {
            Format::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}})
            }
            Format::Responses | Format::Chat => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
            }
        };
        let headers = [(CONTENT_TYPE.as_str(), "application/json"), (SHOULD_RETRY, "false")];
        (status, headers, word.map(|word| [(REFUSAL_HEADER, word)]), body.to_string())
            .into_response()
    }
}
