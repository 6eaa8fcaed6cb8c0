//! `[limits]`, whose keys for a task are made from the table in `withy_run::limits`.

use std::time::Duration;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;
use withy_run::limits::{Limit, Quantity, REPLANS, TASK};
use withy_run::{Budget, Limits, PlanError, budget};

use super::schema::{limit, range};
use super::{At, Number, Time};
use crate::file::Source;
use crate::trust::Gate;

/// How a limit of this type is written.
pub trait Written {
    type As;
}

impl Written for u32 {
    type As = i128;
}

impl Written for u64 {
    type As = i128;
}

impl Written for usize {
    type As = i128;
}

impl Written for Duration {
    type As = Time;
}

impl<T: Written> Written for Option<T> {
    type As = T::As;
}

macro_rules! limit_keys {
    ($($(#[$doc:meta])* $name:ident $(as $wire:ident)?: $type:ty { $($facts:tt)* })*) => {
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct LimitKeys {
            $(
                $(#[$doc])*
                #[schemars(transform = limit(TASK.$name))]
                $name: Option<At<<$type as Written>::As>>,
            )*
            /// How many times the supervisor may revise the plan. The default is 2 for a goal, and 0 for a plan file.
            #[schemars(transform = range(REPLANS.range))]
            pub replans: Option<At<i128>>,
            /// The budget in tokens, input plus output.
            #[schemars(transform = range(budget::TOKENS))]
            max_tokens: Option<At<i128>>,
            /// The budget in US dollars.
            #[schemars(extend("exclusiveMinimum" = 0))]
            max_usd: Option<At<f64>>,
            /// False removes the default budget: $20, and 100 million tokens for models with no price. The default is true.
            pub default_budget: Option<At<bool>>,
        }

        impl LimitKeys {
            /// Applies the task limits that are set here, as far as `gate` allows.
            pub fn apply(
                &self,
                source: &Source,
                limits: &mut Limits,
                gate: &mut Gate,
            ) -> Result<(), PlanError> {
                $(set_limit(&TASK.$name, &self.$name, &mut limits.$name, source, gate)?;)*
                Ok(())
            }
        }
    };
}
withy_run::task_limits!(limit_keys);

impl LimitKeys {
    pub fn budget(&self, source: &Source) -> Result<Budget, PlanError> {
        read_budget(source, &self.max_tokens, &self.max_usd)
    }

    /// Refuses the keys that no task can have.
    pub fn check_for_task(&self, source: &Source) -> Result<(), PlanError> {
        fn refuse(key: &str) -> Result<(), PlanError> {
            let cause = format!("`{key}` is a limit of the whole run");
            Err(PlanError::new(cause, "move it under a `[limits]` line"))
        }
        source.key(&self.replans, |_| refuse("replans"))?;
        source.key(&self.default_budget, |_| refuse("default_budget")).map(drop)
    }
}

/// Takes the keys that no task can have out of the schema.
pub(super) fn of_task(schema: &mut Schema) {
    if let Some(Value::Object(keys)) = schema.get_mut("properties") {
        keys.retain(|key, _| key != "replans" && key != "default_budget");
    }
}

/// Sets `own` to what `key` says, if it is written and `gate` allows it.
pub fn set_limit<T: Quantity>(
    limit: &Limit<T>,
    key: &Option<At<impl Number>>,
    own: &mut T,
    source: &Source,
    gate: &mut Gate,
) -> Result<(), PlanError> {
    let new = source.number(key, |number| limit.read(number))?;
    *own = new.filter(|new| gate.allows_limit(limit, *new, Some(*own))).unwrap_or(*own);
    Ok(())
}

pub(super) fn read_budget(
    source: &Source,
    max_tokens: &Option<At<i128>>,
    max_usd: &Option<At<f64>>,
) -> Result<Budget, PlanError> {
    Ok(Budget {
        max_tokens: source.number(max_tokens, budget::max_tokens)?,
        max_usd: source.key(max_usd, |usd| budget::max_usd(*usd))?,
    })
}
