//! Helpers for the text of every response.

use std::fmt::Display;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};

pub fn whole(status: StatusCode, page: &impl Template) -> Response {
    (status, Html(page.to_string())).into_response()
}

/// Gives one of withy's errors or reasons a capital letter and a full stop.
pub fn sentence(clause: &impl Display) -> String {
    let text = withy_client::clean::clean(&clause.to_string());
    let mut letters = text.trim().chars();
    let stop =
        if text.trim().contains('\n') || text.trim().ends_with(['.', '?']) { "" } else { "." };
    letters.next().map_or_else(String::new, |first| {
        format!("{}{}{stop}", first.to_uppercase(), letters.as_str())
    })
}
