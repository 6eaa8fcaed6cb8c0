//! The flags that `run` and `resume` share to limit spending.

use withy_run::Budget;

#[derive(Clone, Copy, Default, clap::Args, serde::Serialize, serde::Deserialize)]
pub struct BudgetFlags {
    /// Pause the run when it has spent this many tokens in all, input plus output [default: 100 million of models with no price]
    #[arg(long, value_name = "N", value_parser = Budget::parse_tokens)]
    pub max_tokens: Option<u64>,
    /// Pause the run when it has spent this many US dollars in all [default: 20]
    #[arg(long, value_name = "USD", value_parser = Budget::parse_usd)]
    pub max_usd: Option<f64>,
}

impl From<BudgetFlags> for Budget {
    fn from(BudgetFlags { max_tokens, max_usd }: BudgetFlags) -> Self {
        Self { max_tokens, max_usd }
    }
}
