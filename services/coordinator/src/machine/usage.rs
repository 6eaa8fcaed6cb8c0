/// What model calls have cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub calls: u32,
    /// All input, cached or not.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// `None` if there was no call, or if the price of one is unknown.
    pub usd: Option<f64>,
    /// What the calls that have a price cost, which is what a limit in dollars holds.
    pub known_usd: f64,
    /// The input and output of the calls that have none.
    pub unpriced_tokens: u64,
}

impl Usage {
    /// The tokens of one model, with what they cost if that is known.
    pub fn costing(self, usd: Option<f64>) -> Usage {
        let unpriced_tokens = if usd.is_none() { self.tokens() } else { 0 };
        Usage { usd, known_usd: usd.unwrap_or(0.0), unpriced_tokens, ..self }
    }

    pub fn add(&mut self, more: Usage) {
        self.usd = match (self.calls, more.calls) {
            (_, 0) => self.usd,
            (0, _) => more.usd,
            _ => self.usd.zip(more.usd).map(|(sum, more)| sum + more),
        };
        self.known_usd += more.known_usd;
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(more.unpriced_tokens);
        self.calls = self.calls.saturating_add(more.calls);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }

    /// What counts against `max_tokens`.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}
