//! The sandbox's settings, the rules and the hooks, as the JSON that scripts read.

use serde_json::{Value, json};
use withy_policy::Rule;
use withy_run::Settings;

/// Adds the keys `sandbox`, `permissions` and `hooks` to `object`.
pub fn add(object: &mut Value, Settings { sandbox, permissions, hooks, .. }: &Settings) {
    object["sandbox"] = json!({
        "enabled": !sandbox.is_off,
        "read": sandbox.read.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
        "write": sandbox.write.iter().map(|path| path.to_string_lossy()).collect::<Value>(),
        "ports": sandbox.ports,
        "env": sandbox.env,
        "memory_mib": sandbox.memory_mib,
        "cpu_seconds": sandbox.cpu_seconds,
        "processes": sandbox.processes,
        "setup_hosts": sandbox.setup_hosts,
    });
    object["permissions"] = json!({
        "default": if permissions.rules.ask_by_default { "ask" } else { "allow" },
        "wait": permissions.wait,
        "expiry_seconds": permissions.expiry.as_secs_f64(),
        "rules": permissions.rules.rules.iter().map(rule).collect::<Value>(),
    });
    let hooks = hooks.iter().map(|hook| {
        json!({
            "event": hook.event.to_string(),
            "matcher": hook.matcher,
            "if": hook.condition,
            "command": hook.command,
            "timeout_seconds": hook.timeout.as_secs_f64(),
            "source": hook.source,
            "can_only_object": hook.is_untrusted,
        })
    });
    object["hooks"] = hooks.collect();
}

pub fn rule(rule: &Rule) -> Value {
    json!({"effect": rule.effect().to_string(), "rule": rule.text(), "source": rule.source().name})
}
