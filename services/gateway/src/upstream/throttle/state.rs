//! Decides which call to a provider may go next. Time and randomness come in as arguments.
//!
//! Back-off works in rounds. The first overload begins one. Calls that were already in flight belong to it, so their failures add
//! nothing. When its time is up, one call goes as a probe, and if that fails the next round begins.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;
use withy_model::backoff;

use crate::upstream::failure::AttemptError;

/// Overload errors come quickly, so if a probe is silent for this long, the next call may try.
const PROBE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct State {
    under_way: u32,
    round: u64,
    hold: Option<Hold>,
    /// How many rounds were begun by an overload inside a stream, since the last complete reply. `Hold` cannot count them,
    /// because such a stream's first byte ends the hold.
    broken_rounds: u32,
    /// The models that must not be called, each with the deadline and the status that set it.
    absent: HashMap<String, (Instant, StatusCode)>,
}

/// An overload that is not known to be over.
struct Hold {
    until: Instant,
    /// The rounds that have failed in a row.
    rounds: u32,
    /// Set while a probe call is in flight.
    probe_until: Option<Instant>,
    /// The model that was refused last, and how.
    last: (String, AttemptError),
}

/// A call that wants a turn.
pub(super) struct Waiter<'a> {
    pub model: &'a str,
    pub concurrency: u32,
    pub retries: u32,
    /// The round in which the call was first made.
    pub first_round: u64,
}

/// The round in which an attempt began.
#[derive(Clone, Copy)]
pub(super) struct Ticket(u64);

pub(super) enum Turn {
    Go(Ticket),
    WaitForSlot,
    WaitUntil(Instant),
    GiveUp(AttemptError),
}

impl State {
    pub fn round(&self) -> u64 {
        self.round
    }

    /// Whether forgetting this state would let a call go too early.
    pub fn has_deadline(&self, now: Instant) -> bool {
        self.is_held(now) || self.absent.values().any(|(until, _)| *until > now)
    }

    /// Fails while the provider has asked for no calls to `model`.
    pub fn check_presence(&self, model: &str, now: Instant) -> Result<(), AttemptError> {
        match self.absent.get(model) {
            Some(&(until, status)) if until > now => Err(AttemptError::absent(status, until - now)),
            _ => Ok(()),
        }
    }

    /// Blocks `model` until the failure's deadline, if the provider asked for a wait that is too long to retry after.
    pub fn note_absence(&mut self, model: &str, failure: &AttemptError, now: Instant) {
        let Some(absence) = failure.absence else { return };
        self.absent.retain(|_, (until, _)| *until > now);
        let (until, _) = self.absent.entry(model.to_owned()).or_insert((now, failure.status()));
        *until = (*until).max(now + absence);
    }

    fn is_held(&self, now: Instant) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.until > now)
    }

    pub fn turn(&mut self, waiter: &Waiter<'_>, now: Instant) -> Turn {
        if let Err(failure) = self.check_presence(waiter.model, now) {
            return Turn::GiveUp(failure);
        }
        if let Some(Hold { until, rounds, probe_until, last: (model, failure) }) = &self.hold {
            // A failed probe counts as a retry for every waiting call, or five calls would take five times as long to give up. It
            // does not count for another model, which may be the fallback.
            let failed = u64::from(*rounds).min(self.round - waiter.first_round);
            if failed > u64::from(waiter.retries) && model == waiter.model {
                return Turn::GiveUp(failure.clone().given_up());
            }
            let until = probe_until.map_or(*until, |probe| probe.max(*until));
            if until > now {
                return Turn::WaitUntil(until);
            }
        }
        if self.under_way >= waiter.concurrency {
            return Turn::WaitForSlot;
        }
        self.under_way += 1;
        if let Some(hold) = &mut self.hold {
            hold.probe_until = Some(now + PROBE_LIMIT);
        }
        Turn::Go(Ticket(self.round))
    }

    pub fn overloaded(
        &mut self,
        ticket: Ticket,
        model: &str,
        failure: &AttemptError,
        now: Instant,
        jitter: f64,
    ) {
        match &mut self.hold {
            Some(hold) if ticket.0 < self.round => {
                hold.until = hold.until.max(now + failure.retry_after.unwrap_or_default());
            }
            hold => {
                let (rounds, earliest) =
                    hold.as_ref().map_or((0, now), |hold| (hold.rounds, hold.until));
                *hold = Some(Hold {
                    until: earliest.max(now + backoff(failure.retry_after, rounds, jitter)),
                    rounds: rounds.saturating_add(1),
                    probe_until: None,
                    last: (model.to_owned(), failure.clone()),
                });
                self.round += 1;
            }
        }
    }

    pub fn overloaded_in_stream(&mut self, ticket: Ticket, model: &str, now: Instant, jitter: f64) {
        let earlier = self.broken_rounds;
        if self.hold.is_none() || ticket.0 == self.round {
            self.broken_rounds = earlier.saturating_add(1);
            let failure = AttemptError::overload_in_stream(backoff(None, earlier, 0.0));
            self.overloaded(ticket, model, &failure, now, jitter);
        }
    }

    pub fn completed(&mut self) {
        self.broken_rounds = 0;
    }

    /// Records any outcome but an overload. Only a probe's outcome shows that the overload is over.
    pub fn answered(&mut self, ticket: Ticket, now: Instant) {
        if ticket.0 == self.round && !self.is_held(now) {
            self.hold = None;
        }
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.under_way -= 1;
        if let Some(hold) = self.hold.as_mut().filter(|_| ticket.0 == self.round) {
            hold.probe_until = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderMap;

    use super::*;

    const WAITER: Waiter = Waiter { model: "m", concurrency: 5, retries: 2, first_round: 0 };
    const HALF: Duration = Duration::from_millis(500);

    fn go(state: &mut State, waiter: &Waiter<'_>, now: Instant) -> Ticket {
        let Turn::Go(ticket) = state.turn(waiter, now) else { panic!("the call has to wait") };
        ticket
    }

    fn refuse(state: &mut State, ticket: Ticket, now: Instant) {
        let (status, date) = (StatusCode::TOO_MANY_REQUESTS, jiff::Timestamp::UNIX_EPOCH);
        let failure = AttemptError::refused(status, HeaderMap::new(), "".into(), date);
        state.overloaded(ticket, "m", &failure, now, 0.0);
        state.leave(ticket);
    }

    fn waits_until(state: &mut State, now: Instant, time: Instant) -> bool {
        matches!(state.turn(&WAITER, now), Turn::WaitUntil(until) if until == time)
    }

    #[test]
    fn five_calls_that_fail_together_wait_once_and_then_one_probes() {
        let (mut state, start) = (State::default(), Instant::now());
        let tickets = [(); 5].map(|()| go(&mut state, &WAITER, start));
        assert!(matches!(state.turn(&WAITER, start), Turn::WaitForSlot));
        tickets.into_iter().for_each(|ticket| refuse(&mut state, ticket, start));
        let later = start + HALF;
        assert!(waits_until(&mut state, start, later));

        let abandoned = go(&mut state, &WAITER, later);
        assert!(waits_until(&mut state, later, later + PROBE_LIMIT));
        state.leave(abandoned);
        let probe = go(&mut state, &WAITER, later);
        state.answered(probe, later);
        assert!((0..4).all(|_| matches!(state.turn(&WAITER, later), Turn::Go(_))));
    }

    #[test]
    fn a_reply_to_an_earlier_call_does_not_end_the_wait() {
        let (mut state, start) = (State::default(), Instant::now());
        let [refused, lucky] = [(); 2].map(|()| go(&mut state, &WAITER, start));
        refuse(&mut state, refused, start);
        state.answered(lucky, start);
        assert!(waits_until(&mut state, start, start + HALF));
    }

    #[test]
    fn failed_probes_use_up_the_retries_of_all_who_waited_for_that_model() {
        let (mut state, mut now) = (State::default(), Instant::now());
        for halves in [1, 2, 4] {
            let ticket = go(&mut state, &WAITER, now);
            refuse(&mut state, ticket, now);
            now += HALF * halves;
        }
        assert!(matches!(state.turn(&WAITER, now), Turn::GiveUp(_)));
        for waiter in [Waiter { model: "fallback", ..WAITER }, Waiter { first_round: 3, ..WAITER }]
        {
            let ticket = go(&mut state, &waiter, now);
            state.leave(ticket);
        }
    }

    #[test]
    fn an_absence_concerns_one_model_and_ends_at_its_deadline() {
        let (mut state, start) = (State::default(), Instant::now());
        let headers = HeaderMap::from_iter([(axum::http::header::RETRY_AFTER, 90.into())]);
        let (status, date) = (StatusCode::TOO_MANY_REQUESTS, jiff::Timestamp::UNIX_EPOCH);
        state.note_absence("m", &AttemptError::refused(status, headers, "".into(), date), start);
        let end = start + Duration::from_secs(90);
        assert!(matches!(state.turn(&WAITER, end - HALF), Turn::GiveUp(_)));
        assert!(state.has_deadline(end - HALF) && !state.has_deadline(end));
        go(&mut state, &Waiter { model: "fallback", ..WAITER }, start);
        go(&mut state, &WAITER, end);
    }

    #[test]
    fn overloads_inside_streams_double_the_wait_until_a_reply_is_whole() {
        let (mut state, mut now) = (State::default(), Instant::now());
        for halves in [1, 2, 4, 1] {
            if halves == 1 {
                state.completed();
            }
            let ticket = go(&mut state, &WAITER, now);
            state.answered(ticket, now);
            let other = go(&mut state, &WAITER, now);
            for ticket in [ticket, other] {
                state.overloaded_in_stream(ticket, "m", now, 0.0);
                state.leave(ticket);
            }
            assert!(waits_until(&mut state, now, now + HALF * halves));
            now += HALF * halves;
        }
    }
}
