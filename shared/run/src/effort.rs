//! How hard a model thinks.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{PlanError, quote};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    /// The word that users and providers have for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl FromStr for Effort {
    type Err = PlanError;

    fn from_str(word: &str) -> Result<Self, PlanError> {
        let all = [Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];
        all.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(word.trim())).ok_or_else(|| {
            PlanError::new(
                format!("there is no effort {}", quote(word)),
                "use low, medium, high, xhigh or max",
            )
        })
    }
}
