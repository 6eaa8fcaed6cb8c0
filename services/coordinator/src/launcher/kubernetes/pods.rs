//! What a Pod's status says of a worker that has not dialled in.

use k8s_openapi::api::core::v1::Pod;
use withy_run::words;

const IMAGE_FAULTS: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const MAX_MESSAGE_CHARS: usize = 240;

pub enum PodState {
    /// Nothing is known to be wrong. The text is reported if the wait times out.
    Waiting(String),
    Stuck(String),
    Ended(String),
}

pub fn state(pod: Option<&Pod>) -> PodState {
    let Some(status) = pod.and_then(|pod| pod.status.as_ref()) else {
        return PodState::Waiting(
            "its Job has no Pod: see the Job's events, and the namespace's quota".to_owned(),
        );
    };
    let containers =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let states: Vec<_> = containers.filter_map(|container| container.state.as_ref()).collect();
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        let end = states
            .iter()
            .filter_map(|state| state.terminated.as_ref())
            .max_by_key(|end| end.exit_code);
        return PodState::Ended(match end {
            Some(end) => format!("exit code {}, {}", end.exit_code, say(&end.reason, &end.message)),
            None => say(&status.reason, &status.message),
        });
    }
    if let Some(unmet) = status
        .conditions
        .iter()
        .flatten()
        .find(|it| it.type_ == "PodScheduled" && it.status == "False")
    {
        return PodState::Stuck(format!(
            "its Pod can't be scheduled: {}",
            say(&unmet.reason, &unmet.message)
        ));
    }
    let waits = || states.iter().filter_map(|state| state.waiting.as_ref());
    let is_image_fault =
        |reason: &Option<String>| reason.as_deref().is_some_and(|it| IMAGE_FAULTS.contains(&it));
    match (waits().find(|wait| is_image_fault(&wait.reason)), waits().next()) {
        (Some(wait), _) => PodState::Stuck(format!(
            "its Pod can't pull its image: {}",
            say(&wait.reason, &wait.message)
        )),
        (None, Some(wait)) => PodState::Waiting(format!(
            "its Pod has not started: {}",
            say(&wait.reason, &wait.message)
        )),
        (None, None) => {
            PodState::Waiting("its Pod has not connected to the coordinator".to_owned())
        }
    }
}

fn say(reason: &Option<String>, message: &Option<String>) -> String {
    let parts: Vec<_> = [reason, message].into_iter().filter_map(Option::as_deref).collect();
    words::one_line(&parts.join(": "), MAX_MESSAGE_CHARS)
}
