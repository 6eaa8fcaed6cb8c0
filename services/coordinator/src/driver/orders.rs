//! How the driver reaches a lease that is being held.

use tokio::sync::{mpsc, watch};
use withy_policy::Rule;

use crate::machine::Approval;

/// How many notices can queue while the lease is busy. Later ones are dropped.
const MAX_NOTICES: usize = 16;

/// The driver's end of the channel. Dropping it ends the worker's stream.
pub struct Handle {
    kill: watch::Sender<bool>,
    cancel: mpsc::Sender<()>,
    notices: mpsc::Sender<String>,
    answers: mpsc::Sender<Approval>,
    /// All the rules that have been added to the run.
    rules: watch::Sender<Vec<Rule>>,
    user_messages: watch::Sender<Vec<String>>,
}

/// The lease's end of the channel.
pub struct Orders {
    pub kill: watch::Receiver<bool>,
    pub cancel: mpsc::Receiver<()>,
    pub notices: mpsc::Receiver<String>,
    pub rules: watch::Receiver<Vec<Rule>>,
    pub user_messages: watch::Receiver<Vec<String>>,
}

pub fn channel(answers: mpsc::Sender<Approval>, added_rules: Vec<Rule>) -> (Handle, Orders) {
    let (rules, shared) = watch::channel(added_rules);
    let (cancel, cancelled) = mpsc::channel(1);
    let (notify, notices) = mpsc::channel(MAX_NOTICES);
    let (user_messages, said) = watch::channel(Vec::new());
    let (kill, killed) = watch::channel(false);
    let orders =
        Orders { kill: killed, cancel: cancelled, notices, rules: shared, user_messages: said };
    (Handle { kill, cancel, notices: notify, user_messages, answers, rules }, orders)
}

impl Handle {
    pub fn cancel(&self) {
        let _ = self.cancel.try_send(());
    }

    pub fn kill(&self) {
        self.kill.send_replace(true);
    }

    pub fn notify(&self, notice: String) {
        let _ = self.notices.try_send(notice);
    }

    pub fn decide(&self, approval: Approval) {
        let _ = self.answers.try_send(approval);
    }

    pub fn share_messages(&self, user_messages: &[String]) {
        self.user_messages.send_replace(user_messages.to_vec());
    }

    pub fn share_rules(&self, added_rules: &[Rule]) {
        self.rules.send_replace(added_rules.to_vec());
    }
}
