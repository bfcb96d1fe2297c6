//! An answer has `groups` in JSON exactly when it is grouped, even if no group has events.

use serde::{Serialize, Serializer};

use crate::v1::{TopResponse, TrendingResponse};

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
