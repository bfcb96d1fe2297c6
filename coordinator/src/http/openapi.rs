//! The OpenAPI document, generated from the routes and from the `.proto` files with their comments.

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::params::params_of;
use super::{ROUTES, describe};

pub fn document() -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    let error = json!({"type": "object", "properties": {"error": {"type": "string"}, "code": {"type": "string"}}});
    for (method, path, name) in ROUTES {
        let call = describe(name);
        let parameter = |param: super::params::Param| {
            let is_in_path = path.contains(&format!("{{{}}}", param.name));
            let (place, schema) =
                (if is_in_path { "path" } else { "query" }, type_of(&param.field, &mut schemas));
            json!({"name": param.name, "in": place, "required": is_in_path, "description": about(&param.field), "schema": schema})
        };
        let mut parameters: Vec<_> = params_of(&call.input()).into_iter().map(parameter).collect();
        let mut message = |name: &str| {
            let message = call.parent_pool().get_message_by_name(&format!("shardtop.v1.{name}"));
            json!({"schema": message.map(|it| reference(&it, &mut schemas))})
        };
        let content = match name {
            "Sketch" => json!({"application/octet-stream": {}}),
            "Export" => json!({"application/x-ndjson": message("CountBucket")}),
            _ => json!({"application/json": message(call.output().name())}),
        };
        let operation = &mut paths[path][method.as_str().to_lowercase()];
        *operation = json!({
            "operationId": name,
            "summary": comment(&call.parent_file(), call.path()),
            "responses": {
                "200": {"description": "The answer.", "content": content},
                "default": {"description": "The cause, and its gRPC code.", "content": {"application/json": {"schema": error}}},
            },
        });
        if name == "Write" {
            let description = "With this, a repeat of the request within a day counts once.";
            parameters.push(json!({"name": "Idempotency-Key", "in": "header", "description": description, "schema": {"type": "string"}}));
            operation["requestBody"] = json!({"content": {"text/plain": {"schema": {"type": "string"}}, "application/x-ndjson": message("Event")}});
        }
        operation["parameters"] = parameters.into();
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "shardtop", "version": env!("CARGO_PKG_VERSION")},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut locations =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let text =
        locations.find(|location| location.path == path).map_or("", |it| it.leading_comments());
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn about(field: &FieldDescriptor) -> String {
    comment(&field.parent_file(), field.path())
}

/// Adds the message's schema, and those of the messages in it.
fn reference(message: &MessageDescriptor, schemas: &mut Map<String, Value>) -> Value {
    if !schemas.contains_key(message.name()) {
        schemas.insert(message.name().into(), json!({"type": "object", "description": comment(&message.parent_file(), message.path())}));
        for field in message.fields() {
            let mut schema = type_of(&field, schemas);
            if field.supports_presence() {
                schema = json!({"anyOf": [schema, {"type": "null"}]});
            }
            schema["description"] = about(&field).into();
            schemas[message.name()]["properties"][field.name()] = schema;
        }
    }
    json!({"$ref": format!("#/components/schemas/{}", message.name())})
}

fn type_of(field: &FieldDescriptor, schemas: &mut Map<String, Value>) -> Value {
    let single = match field.kind() {
        _ if field.is_map() || field.name() == "record" => json!({"type": "object"}),
        Kind::Message(message) => reference(&message, schemas),
        Kind::String => json!({"type": "string"}),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Double => json!({"type": "number"}),
        _ => json!({"type": "integer", "minimum": 0}),
    };
    if field.is_list() { json!({"type": "array", "items": single}) } else { single }
}
