//! From a URL to a request message, by the message's own description in the `.proto` file.

use std::collections::HashMap;

use axum::extract::Query;
use axum::http::Uri;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};
use shardtop_core::error::excerpt;
use shardtop_core::{Error, Result};

/// A field of a request, or of a scope within it.
pub struct Param {
    pub name: String,
    scope: Option<FieldDescriptor>,
    pub field: FieldDescriptor,
}

/// The fields of `scope` stand beside the request's own. Any other scope's follow its name.
pub fn params_of(input: &MessageDescriptor) -> Vec<Param> {
    let mut params = Vec::new();
    for outer in input.fields() {
        match outer.kind() {
            Kind::Message(scope) if scope.name() == "Scope" => {
                params.extend(scope.fields().map(|field| {
                    let prefix = if outer.name() == "scope" {
                        String::new()
                    } else {
                        format!("{}.", outer.name())
                    };
                    Param { name: prefix + field.name(), scope: Some(outer.clone()), field }
                }))
            }
            _ if input.name() == "WriteRequest" && outer.name() != "stream" => {}
            _ => params.push(Param { name: outer.name().into(), scope: None, field: outer }),
        }
    }
    params
}

pub struct Params(DynamicMessage);

impl Params {
    pub fn new(
        input: MessageDescriptor,
        in_path: HashMap<String, String>,
        uri: &Uri,
    ) -> Result<Self> {
        let query = Query::<Vec<(String, String)>>::try_from_uri(uri)
            .map_err(|cause| Error::invalid(cause.body_text()))?;
        let (params, mut message) = (params_of(&input), DynamicMessage::new(input));
        for (name, text) in in_path.into_iter().chain(query.0) {
            let is_named =
                |param: &&Param| param.name == name || (param.name == "keys" && name == "key");
            let Some(Param { scope, field, .. }) = params.iter().find(is_named) else {
                let names: Vec<_> = params.iter().map(|param| param.name.as_str()).collect();
                return Err(Error::invalid(format!(
                    "there is no parameter {}; this call has {names:?}",
                    excerpt(name)
                )));
            };
            let value = parse(field, &text).ok_or_else(|| {
                Error::invalid(format!("{} is no value for {name}", excerpt(text)))
            })?;
            let target = match scope {
                Some(scope) => {
                    message.get_field_mut(scope).as_message_mut().expect("a scope is a message")
                }
                None => &mut message,
            };
            if !field.is_list() && target.has_field(field) {
                return Err(Error::invalid(format!("{name} is given twice")));
            }
            match target.get_field_mut(field) {
                Value::List(values) => values.push(value),
                single => *single = value,
            }
        }
        Ok(Self(message))
    }

    pub fn request<T: prost::Message + Default>(&self) -> Result<T> {
        self.0.transcode_to().map_err(|cause| Error::internal(cause.to_string()))
    }
}

fn parse(field: &FieldDescriptor, text: &str) -> Option<Value> {
    match (field.kind(), text) {
        (Kind::Bool, "" | "true" | "1") => Some(Value::Bool(true)),
        (Kind::Bool, "false" | "0") => Some(Value::Bool(false)),
        (Kind::Uint64, _) => text.parse().ok().map(Value::U64),
        (Kind::Double, _) => text.parse().ok().map(Value::F64),
        (Kind::String, _) => Some(Value::String(text.into())),
        _ => None,
    }
}
