//! JSON lines. A line is checked whole, but only the values on the wanted paths are kept.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use shardtop_core::{Error, Result};

use crate::record::Fields;

const MAX_DEPTH: usize = 64;

/// A field, and what is left of its dotted path.
type Wanted<'a> = (usize, &'a str);

/// Notes in `seen` each field that the line has, even as null.
pub fn read(line: &str, names: &[String], fields: &mut Fields, seen: &mut [bool]) -> Result<()> {
    let start = line.trim_ascii_start();
    if !start.starts_with('{') {
        let hint =
            if start.starts_with('[') { "; `jq -c '.[]'` turns an array into lines" } else { "" };
        return Err(Error::invalid(format!("the line is not a JSON object{hint}")));
    }
    let paths = names.iter().map(String::as_str).enumerate();
    Found { fields, seen, depth: 0 }.object(line, paths).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column ", " at column ");
        Error::invalid(format!("the line is not one whole JSON object: {cause}"))
    })
}

struct Found<'a> {
    fields: &'a mut Fields,
    seen: &'a mut [bool],
    depth: usize,
}

impl Found<'_> {
    fn object<'p>(
        &mut self,
        json: &str,
        paths: impl Iterator<Item = Wanted<'p>> + Clone,
    ) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_map(Object { found: self, paths })?;
        parser.end()
    }

    /// Follows the rest of a path into a value, and into each element of an array.
    fn value(&mut self, json: &str, (field, path): Wanted) -> serde_json::Result<()> {
        if self.depth >= MAX_DEPTH {
            return Err(serde::de::Error::custom("it is nested too deeply"));
        }
        self.seen[field] |= path.is_empty();
        self.depth += 1;
        match json.as_bytes().first() {
            Some(b'[') => {
                let elements: Vec<&RawValue> = serde_json::from_str(json)?;
                elements.iter().try_for_each(|element| self.value(element.get(), (field, path)))?;
            }
            Some(b'{') if !path.is_empty() => self.object(json, std::iter::once((field, path)))?,
            _ if !path.is_empty() || json == "null" => {}
            Some(b'"') if memchr::memchr(b'\\', json.as_bytes()).is_none() => {
                self.fields.push(field, &json[1..json.len() - 1])
            }
            Some(b'"') => self.fields.push(field, &serde_json::from_str::<String>(json)?),
            _ => self.fields.push(field, json),
        }
        self.depth -= 1;
        Ok(())
    }
}

struct Object<'f, 'a, P> {
    found: &'f mut Found<'a>,
    paths: P,
}

impl<'de, 'p, P: Iterator<Item = Wanted<'p>> + Clone> Visitor<'de> for Object<'_, '_, P> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key_seed(Name)? {
            // A name may itself hold dots, as in {"http.method": "GET"}.
            let step = |(field, path): Wanted<'p>| match path.strip_prefix(&*name)? {
                "" => Some((field, "")),
                rest => Some((field, rest.strip_prefix('.')?)),
            };
            let mut matching = self.paths.clone().filter_map(step).peekable();
            if matching.peek().is_none() {
                members.next_value::<IgnoredAny>()?;
                continue;
            }
            let value: &RawValue = members.next_value()?;
            matching
                .try_for_each(|wanted| self.found.value(value.get(), wanted))
                .map_err(serde::de::Error::custom)?;
        }
        Ok(())
    }
}

/// Borrows a member's name unless it has escapes.
struct Name;

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Cow<'de, str>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Name {
    type Value = Cow<'de, str>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a name")
    }

    fn visit_borrowed_str<E>(self, name: &'de str) -> Result<Self::Value, E> {
        Ok(name.into())
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(name.to_owned().into())
    }
}

/// Adds the dotted path of every value in the line.
pub fn list_fields(line: &str, names: &mut BTreeSet<String>) {
    let mut open = Vec::from_iter(
        serde_json::from_str::<Value>(line).ok().map(|value| (String::new(), value)),
    );
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                open.extend(
                    members.into_iter().map(|(name, value)| (format!("{path}{dot}{name}"), value)),
                );
            }
            Value::Array(elements) if !elements.is_empty() => {
                open.extend(elements.into_iter().map(|it| (path.clone(), it)))
            }
            _ if path.is_empty() => {}
            _ => _ = names.insert(path),
        }
    }
}
