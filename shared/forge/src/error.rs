use std::time::Duration;

pub type Result<T> = std::result::Result<T, ForgeError>;

#[derive(Debug, thiserror::Error)]
pub enum ForgeError {
    #[error("there is no token for {forge}")]
    NoToken { forge: String, variable: Option<String> },
    #[error("the key of the GitHub App can't be used: {0}")]
    BadKey(String),
    #[error("cannot reach {forge}: {cause}")]
    Unreachable { forge: String, cause: String },
    #[error("{forge} is rate-limiting requests for another {} s", wait.as_secs())]
    Limited { forge: String, wait: Duration },
    #[error("{call} was answered with {status}: {message}")]
    Refused { call: String, status: u16, message: String },
    #[error("the answer to {call} can't be read: {cause}")]
    Unreadable { call: String, cause: String },
}

impl ForgeError {
    /// Whether the same call may work later.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::Limited { .. } | Self::Refused { status: 500.., .. }
        )
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the resource is missing, or hidden from this token.
    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.status(), Some(403 | 404 | 410))
    }
}
