//! Where the JSON of an answer is not simply its fields.

use serde::{Serialize, Serializer};

use crate::v1::{TopResponse, TrendingResponse};

/// Writes text that is JSON already.
pub fn embed<S: Serializer>(json: &str, out: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&serde_json::value::RawValue>(json)
        .map_err(serde::ser::Error::custom)?
        .serialize(out)
}

/// An answer has `groups` exactly when it is grouped, even if no group has events.
macro_rules! grouped {
    ($($answer:ident $derived:literal),*) => {$(
        impl Serialize for $answer {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                #[derive(Serialize)]
                struct NoGroups<'a> {
                    #[serde(flatten, serialize_with = $derived)]
                    answer: &'a $answer,
                    groups: [(); 0],
                }
                match self.by.is_some() && self.groups.is_empty() {
                    true => NoGroups { answer: self, groups: [] }.serialize(out),
                    false => $answer::serialize(self, out),
                }
            }
        }
    )*};
}

grouped!(TopResponse "TopResponse::serialize", TrendingResponse "TrendingResponse::serialize");
