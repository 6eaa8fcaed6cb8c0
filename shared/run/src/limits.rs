//! The numbers that bound a run. Each is declared once, with its default, its range, a server's ceiling and the trust
//! that a project needs to change it.

use std::ops::RangeInclusive;
use std::time::Duration;

use self::OnServer::{Capped, Free};
use self::Trust::{ToRaise, ToSetOrRaise};
use crate::error::{PlanError, quote};

/// Calls the macro `$declare` with the table of a task's limits.
///
/// [`Limits`], its conversion to proto, its checks, the keys of `[limits]` and their schema are all made from it. A
/// row's comment is its description in the schema, and `as` gives a proto field that has another name.
#[macro_export]
macro_rules! task_limits {
    ($declare:ident) => {
        $declare! {
            /// How many times an agent may call its model in one attempt.
            max_turns: u32 { default: 90, range: 1..=10_000, ceiling: Capped, trust: RAISE }
            /// How many times a task goes back to its agent after a conflict or a failed check.
            repairs: u32 { default: 2, range: 0..=20, ceiling: Capped, trust: RAISE }
            /// The longest summary that other tasks and the report receive, in characters.
            summary_chars: usize { default: 2000, range: 100..=100_000, ceiling: Capped, trust: RAISE }
            /// The largest file that the task may add, in MiB.
            max_file_mib: u32 { default: 50, range: 1..=100_000, ceiling: Capped, trust: RAISE }
            /// How many files the task may add.
            max_new_files: u32 { default: 2000, range: 0..=1_000_000, ceiling: Capped, trust: RAISE }
            /// How many sub-agents the task may have in all, at any depth.
            max_subagents: u32 { default: 10, range: 0..=100, ceiling: Capped, trust: RAISE }
            /// How deep sub-agents may be nested. The task's own are at depth 1.
            subagent_depth: u32 { default: 2, range: 0..=5, ceiling: Capped, trust: RAISE }
            /// The agent's context window, in tokens. The default is its model's.
            context_tokens: Option<u32> {
                default: None, range: 4_000..=100_000_000, ceiling: Capped, trust: SET_OR_RAISE
            }
            /// The timeout for one attempt at a task.
            timeout as timeout_ms: Duration {
                default: Duration::from_mins(30), range: TIMES, ceiling: Capped, trust: RAISE
            }
        }
    };
}

pub const PARALLEL: Limit<usize> =
    Limit { key: "parallel", default: 4, range: 1..=1000, ceiling: Capped, trust: RAISE };
pub const CHECK_RETRIES: Limit<u32> =
    Limit { key: "check_retries", default: 0, range: 0..=10, ceiling: Free, trust: RAISE };
/// Where no file sets it, it follows `limits.timeout`.
pub const CHECK_TIMEOUT: Limit<Duration> = Limit { key: "check_timeout", ..TASK.timeout };
/// The default applies to goals. For a plan file it is 0.
pub const REPLANS: Limit<u32> = Limit {
    key: "limits.replans",
    default: 2,
    range: 0..=20,
    ceiling: Capped,
    trust: SET_OR_RAISE,
};
pub const EXPIRY: Limit<Duration> = Limit {
    key: "permissions.expiry",
    default: Duration::from_mins(15),
    range: TIMES,
    ceiling: Capped,
    trust: ToRaise("keep a request waiting for"),
};
pub const MEMORY_MIB: Limit<Option<u64>> = Limit {
    key: "sandbox.memory_mib",
    default: None,
    range: 16..=100_000_000,
    ceiling: Capped,
    trust: ToRaise("raise your limit on memory, in MiB, to"),
};
pub const CPU_SECONDS: Limit<Option<u64>> = Limit {
    key: "sandbox.cpu_seconds",
    default: None,
    range: 1..=100_000_000,
    ceiling: Capped,
    trust: ToRaise("raise your limit on CPU seconds to"),
};
pub const PROCESSES: Limit<Option<u64>> = Limit {
    key: "sandbox.processes",
    default: None,
    range: 1..=4_000_000,
    ceiling: Capped,
    trust: ToRaise("raise your limit on processes to"),
};

/// The wording that asks a user to trust a project with a higher limit.
pub const RAISES: &str = "raise this limit of yours to";
const RAISE: Trust = ToRaise(RAISES);
const SET_OR_RAISE: Trust = ToSetOrRaise(RAISES);
/// From a millisecond to a week.
const TIMES: RangeInclusive<u64> = 1..=7 * 24 * 60 * 60 * 1000;

/// The declaration of one limit.
pub struct Limit<T> {
    /// Its key in a config file, prefixed with its table's name.
    pub key: &'static str,
    pub default: T,
    /// In milliseconds, for a time.
    pub range: RangeInclusive<u64>,
    ceiling: OnServer,
    trust: Trust,
}

/// Whether a team's server caps plans at its own value.
#[derive(PartialEq)]
enum OnServer {
    Capped,
    Free,
}

/// When a project needs trust to change a limit. The text, followed by the value, tells the user what they agree to.
enum Trust {
    /// Trust is needed to exceed the user's value. If the user has set none, there is no limit to exceed.
    ToRaise(&'static str),
    /// The same, but if the user has set none the limit depends on the run, so any value except 0 needs trust.
    ToSetOrRaise(&'static str),
}

impl<T: Quantity> Limit<T> {
    /// Refuses a number that is out of range.
    pub fn read(&self, number: u64) -> Result<T, PlanError> {
        let name = self.key.rsplit('.').next().unwrap_or(self.key);
        match within(name, number, &self.range) {
            Err(error) if T::IS_TIME => {
                let [min, max] = [self.range.start(), self.range.end()]
                    .map(|it| Self::show(*it).replace("days", "d"));
                let remedy = format!("give a duration from {min:?} to {max:?}, such as \"30m\"");
                Err(PlanError::new(error.cause(), remedy))
            }
            checked => checked.map(T::of),
        }
    }

    /// What the user must agree to, if anything, for a project to put `new` in the place of their `own`.
    pub fn asks(&self, new: T, own: Option<T>) -> Option<(&'static str, String)> {
        let own = own.and_then(T::number);
        let (effect, most) = match self.trust {
            ToRaise(effect) => (effect, own?),
            ToSetOrRaise(effect) => (effect, own.unwrap_or(0)),
        };
        new.number().filter(|new| *new > most).map(|new| (effect, Self::show(new)))
    }

    /// Formats a value as it is written in a config file.
    pub fn show(number: u64) -> String {
        match T::IS_TIME {
            true => humantime::format_duration(Duration::of(number)).to_string(),
            false => number.to_string(),
        }
    }

    pub(crate) fn check(&self, value: T) -> Result<(), PlanError> {
        value.number().map_or(Ok(()), |number| self.read(number).map(drop))
    }

    /// Caps `own` at the server's value. Adds the key to `lowered`, unless `own` was only the default.
    pub(crate) fn cap(&self, own: &mut T, server: T, lowered: &mut Vec<&'static str>) {
        let Some(most) = server.number().filter(|_| self.ceiling == Capped) else { return };
        if own.number().is_none_or(|own| own > most) {
            if *own != self.default && !lowered.contains(&self.key) {
                lowered.push(self.key);
            }
            *own = server;
        }
    }
}

macro_rules! declare_limits {
    ($($(#[$doc:meta])* $name:ident $(as $wire:ident)?: $type:ty { $($facts:tt)* })*) => {
        /// Bounds on one task.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Limits {
            $($(#[$doc])* pub $name: $type,)*
        }

        /// The declaration of each field of [`Limits`].
        pub struct TaskLimits {
            $(pub $name: Limit<$type>,)*
        }

        pub const TASK: TaskLimits = TaskLimits {
            $($name: Limit { key: concat!("limits.", stringify!($name)), $($facts)* },)*
        };

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: TASK.$name.default,)* }
            }
        }

        impl Limits {
            /// The limits of a server that sets none.
            pub const UNLIMITED: Self = Self { $($name: <$type>::UNLIMITED,)* };

            pub(crate) fn check(&self) -> Result<(), PlanError> {
                $(TASK.$name.check(self.$name)?;)*
                Ok(())
            }

            pub(crate) fn cap(&mut self, server: &Self, lowered: &mut Vec<&'static str>) {
                $(TASK.$name.cap(&mut self.$name, server.$name, lowered);)*
            }
        }
    };
}
task_limits!(declare_limits);

/// A type that holds a limit.
pub trait Quantity: Copy + PartialEq {
    const UNLIMITED: Self;
    const IS_TIME: bool = false;

    /// The value, if it has one. A time is in whole milliseconds, which is what the wire carries.
    fn number(self) -> Option<u64>;
    fn of(number: u64) -> Self;
}

macro_rules! whole_quantities {
    ($($type:ty),*) => {$(
        impl Quantity for $type {
            const UNLIMITED: Self = Self::MAX;

            fn number(self) -> Option<u64> {
                self.try_into().ok()
            }

            fn of(number: u64) -> Self {
                number.try_into().unwrap_or(Self::MAX)
            }
        }
    )*};
}
whole_quantities!(u16, u32, u64, usize);

impl Quantity for Duration {
    const UNLIMITED: Self = Self::MAX;
    const IS_TIME: bool = true;

    fn number(self) -> Option<u64> {
        Some(milliseconds(self))
    }

    fn of(number: u64) -> Self {
        Self::from_millis(number)
    }
}

impl<T: Quantity> Quantity for Option<T> {
    const UNLIMITED: Self = None;
    const IS_TIME: bool = T::IS_TIME;

    fn number(self) -> Option<u64> {
        self?.number()
    }

    fn of(number: u64) -> Self {
        Some(T::of(number))
    }
}

pub fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Reads a length of time such as `1h 30m`.
pub fn duration(text: &str) -> Result<Duration, PlanError> {
    // humantime panics on a total at the very top of its range, which short text with short numbers cannot reach.
    let is_modest =
        text.len() <= 64 && text.split(char::is_alphabetic).all(|number| number.len() <= 10);
    let fault = match is_modest.then(|| humantime::parse_duration(text)) {
        Some(Ok(duration)) => return Ok(duration),
        _ if text.trim().parse::<f64>().is_ok_and(f64::is_finite) => "needs a unit",
        _ => "cannot be read",
    };
    Err(PlanError::new(
        format!("the duration {} {fault}", quote(text)),
        "write a number and a unit in quotes: \"90s\", \"30m\" or \"1h 30m\"",
    ))
}

pub(crate) fn within<T: Quantity>(
    key: &str,
    number: u64,
    range: &RangeInclusive<u64>,
) -> Result<T, PlanError> {
    if range.contains(&number) {
        return Ok(T::of(number));
    }
    Err(PlanError::new(
        format!("`{key}` is out of range"),
        format!("give a number from {} to {}", range.start(), range.end()),
    ))
}
