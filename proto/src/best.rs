//! Between the messages of `Best` and a ranking.

use shardtop_core::ranking::{Hit, Ranking};
use shardtop_core::{Error, Result};

use crate::v1;

impl v1::BestRequest {
    pub fn ranking(&self) -> Result<Ranking> {
        let given = |field: &String| Some(field.clone()).filter(|field| !field.is_empty());
        match (given(&self.score), given(&self.near), self.lowest) {
            (Some(field), None, false) => Ok(Ranking::Highest(field)),
            (Some(field), None, true) => Ok(Ranking::Lowest(field)),
            (None, Some(place), false) => {
                Ok(Ranking::Nearest(place.parse()?, [&self.lat, &self.lon].map(given)))
            }
            _ => Err(Error::invalid(
                "give either a score, perhaps with lowest, or a place to be near",
            )),
        }
    }
}

impl v1::Hit {
    pub fn of(hit: Hit, ranking: &Ranking) -> Self {
        Self { score: ranking.flip(hit.rank.0), record: hit.record }
    }
}
