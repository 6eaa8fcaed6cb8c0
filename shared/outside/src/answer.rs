//! The JSON answer that an outside agent gives instead of calling `Finish`, `SubmitPlan` or `SubmitReview`.

use serde_json::{Map, Value, json};
use withy_policy::ToolName;
use withy_tools::{Duty, Toolbox};

pub(crate) fn schema(tools: &Toolbox, summary_chars: usize) -> Value {
    let (ok, summary) = match tools.duty() {
        Duty::Reviewer => ("True if the work may land as it is.", "Why"),
        Duty::TestReviewer | Duty::LastReviewer | Duty::ScopeReviewer => {
            ("Your answer to the question that you were asked.", "Why")
        }
        Duty::Supervisor => (
            "False if there is nothing that you can plan.",
            "The plan in a sentence, or why there is none",
        ),
        Duty::Work | Duty::Subagent => {
            ("False if you could not do the task.", "What you did, and what a person should know")
        }
    };
    let mut schema = json!({
        "type": "object",
        "properties": {
            "ok": {"type": "boolean", "description": ok},
            "summary": {"type": "string", "description": format!("{summary}, in under {summary_chars} characters.")},
        },
        "required": ["ok", "summary"],
    });
    if tools.duty() == Duty::Work {
        schema["properties"]["files"] = json!({"type": "array", "items": {"type": "string"}, "description": "The files that you changed, or kept after a conflict."});
        schema["properties"]["subject"] = json!({"type": "string", "description": "Your commit's subject line, in the style of the repository's log."});
        schema["properties"]["notes"] = json!({"type": "array", "items": {"type": "string"}, "description": "In place of Remember: lasting facts about this repository that were hard to find out, or the ids of notes that helped."});
    }
    if tools.duty() == Duty::LastReviewer {
        schema["properties"]["title"] = json!({"type": "string", "description": "One line, in the style of the repository's log."});
        schema["properties"]["description"] = json!({"type": "string", "description": "The pull request's description, in Markdown."});
    }
    if let Some(plan) =
        tools.specs().into_iter().find(|spec| spec.name == ToolName::SubmitPlan.as_str())
    {
        for key in ["tasks", "must_pass"] {
            schema["properties"][key] = plan.schema["properties"][key].clone();
        }
        schema["properties"]["tasks"]["items"]["properties"]
            .as_object_mut()
            .map(|keys| keys.remove("plan_first"));
    }
    schema
}

/// The schema in OpenAI's strict form: every key is required and no other is allowed, so optional keys become nullable.
pub(crate) fn strict(mut schema: Value) -> Value {
    if let Some(items) = schema.get_mut("items") {
        *items = strict(items.take());
    }
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return schema };
    for (name, property) in properties.iter_mut() {
        *property = strict(property.take());
        if !required.iter().any(|it| it == name) {
            property["type"] = json!([property["type"], "null"]);
        }
    }
    schema["required"] = properties.keys().cloned().collect();
    schema["additionalProperties"] = false.into();
    schema
}

/// The JSON answer at the very end of `text`. An earlier object may be a quotation, such as from the diff under review.
pub(crate) fn at_end(text: &str) -> Option<Value> {
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || c == '`');
    let mut starts = text.match_indices('{').filter(|_| text.ends_with('}'));
    let found =
        starts.find_map(|(at, _)| serde_json::from_str::<Map<_, _>>(text.get(at..)?).ok())?;
    (found.contains_key("ok") || found.contains_key("tasks")).then(|| found.into())
}

/// The tool and the input that an answer stands for.
pub(crate) fn as_call(duty: Duty, mut answer: Value) -> (&'static str, Value) {
    if duty.submits_review() {
        let [ok, reason, title, description] =
            ["ok", "summary", "title", "description"].map(|key| &answer[key]);
        let input = json!({"ok": ok, "reason": reason, "title": title, "description": description});
        return (ToolName::SubmitReview.as_str(), input);
    }
    if duty != Duty::Supervisor || answer["ok"] == false {
        let mut input = json!({"ok": answer["ok"], "summary": answer["summary"]});
        if duty == Duty::Work && answer["files"].is_array() {
            input["files"] = answer["files"].take();
        }
        if duty == Duty::Work && answer["subject"].is_string() {
            input["subject"] = answer["subject"].take();
        }
        return (ToolName::Finish.as_str(), input);
    }
    let mut tasks = answer.get_mut("tasks").map(Value::take).unwrap_or_default();
    for task in tasks.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        task.retain(|_, value| !value.is_null());
    }
    let mut input = json!({"tasks": tasks});
    if answer["must_pass"].is_array() {
        input["must_pass"] = answer["must_pass"].take();
    }
    (ToolName::SubmitPlan.as_str(), input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_that_ends_the_text_is_an_answer() {
        let answer = json!({"ok": true, "summary": "a } and a {", "tasks": [{"id": "a"}]});
        for text in [format!("{answer}"), format!("fn a() {{}}\n```json\n{answer:#}\n```\n")] {
            assert_eq!(at_end(&text), Some(answer.clone()));
        }
        for text in [&format!("+{answer}\nThat is wrong."), r#"{"a": {"ok": true}}"#, "}", ""] {
            assert_eq!(at_end(text), None);
        }
    }

    #[test]
    fn a_strict_schema_requires_every_key_at_every_depth() {
        let item = json!({"type": "object", "properties": {"id": {"type": "string"}, "to": {"type": "string"}}, "required": ["id"]});
        let schema = strict(
            json!({"type": "object", "properties": {"all": {"type": "array", "items": item}}}),
        );
        let all = &schema["properties"]["all"];
        assert_eq!(
            (&schema["required"], &all["type"]),
            (&json!(["all"]), &json!(["array", "null"]))
        );
        assert_eq!(
            (&all["items"]["required"], &all["items"]["additionalProperties"]),
            (&json!(["id", "to"]), &json!(false))
        );
        assert_eq!(all["items"]["properties"]["id"]["type"], "string");
    }
}
