//! The user's names for withy's services, and their resource attributes.

use std::sync::Arc;

use opentelemetry_proto::tonic::resource::v1::Resource;

use super::variables::Variables;
use crate::spans::service_name;
use crate::{Spans, names, value};

#[derive(Clone, Debug)]
pub(super) struct Labels {
    service: Option<String>,
    attributes: Vec<(String, String)>,
}

impl Labels {
    pub fn read(variables: &mut Variables<'_>) -> Labels {
        let mut attributes = variables
            .pairs("OTEL_RESOURCE_ATTRIBUTES", |key, text| Some((key.to_owned(), text.to_owned())));
        let listed = attributes.extract_if(.., |(key, _)| key == names::SERVICE_NAME).last();
        let listed = listed.map(|(_, name)| name).filter(|name| !name.is_empty());
        Labels { service: variables.get("OTEL_SERVICE_NAME").or(listed), attributes }
    }

    pub fn apply(&self, spans: &mut Spans) {
        for neighbours in spans.records.chunk_by_mut(|a, b| Arc::ptr_eq(&a.resource, &b.resource)) {
            let labelled = Arc::new(self.labelled(&neighbours[0].resource));
            for record in neighbours {
                record.resource = labelled.clone();
            }
        }
    }

    fn labelled(&self, resource: &Resource) -> Resource {
        let mut resource = resource.clone();
        if let Some(chosen) = &self.service {
            // The root's service gets the exact name, since that is what the user will search for.
            let name = match service_name(&resource).as_str() {
                names::COORDINATOR => chosen.clone(),
                other => format!("{chosen}-{}", other.trim_start_matches("withy-")),
            };
            value::set(&mut resource.attributes, names::SERVICE_NAME, name);
        }
        for (key, text) in &self.attributes {
            value::set(&mut resource.attributes, key, text.as_str());
        }
        resource
    }
}
