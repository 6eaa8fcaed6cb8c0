//! Generates the secrets that identify a lease.

/// 128 random bits, as hex.
pub fn new() -> Result<String, String> {
    let mut secret = [0; 16];
    getrandom::fill(&mut secret)
        .map_err(|error| format!("the system gave no random numbers: {error}"))?;
    Ok(hex::encode(secret))
}
