use withy_proto::v1;

/// What an entry of a run's tasks is for. All but work are helpers, which have no tool that can change anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    Work,
    Supervisor,
    Reviewer,
    Subagent,
}

impl Duty {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Supervisor => "supervisor",
            Self::Reviewer => "reviewer",
            Self::Subagent => "subagent",
        }
    }
}

impl From<v1::Duty> for Duty {
    fn from(wire: v1::Duty) -> Self {
        match wire {
            v1::Duty::Work => Self::Work,
            v1::Duty::Supervisor => Self::Supervisor,
            v1::Duty::Reviewer => Self::Reviewer,
            v1::Duty::Subagent => Self::Subagent,
        }
    }
}
