//! What the gateway is told.

use withy_proto::v1;
use withy_proto::v1::admission::Answer;

use crate::machine::{Admission, CallId};
use crate::providers::Access;

pub fn write_pass(access: &Access, trace_id: String, redacted: Vec<String>) -> v1::Pass {
    v1::Pass {
        providers: access.providers.clone(),
        hosts: access.hosts.clone(),
        search: access.search.clone(),
        network: access.network.clone(),
        trace_id,
        redacted,
    }
}

pub fn write_admission(call: CallId, admission: Admission) -> v1::Admission {
    let answer = match admission {
        Admission::Granted => Answer::Call(call.0),
        Admission::Paused(why) => Answer::Paused(why),
        Admission::Forbidden(why) => Answer::Forbidden(why),
    };
    v1::Admission { answer: Some(answer) }
}
