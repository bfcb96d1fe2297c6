//! Ranking records by a score, for `best`.

use crate::error::{Error, Result};
use crate::select::Score;

const EARTH_RADIUS_KM: f64 = 6371.0;

/// A place on Earth, in degrees.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    latitude: f64,
    longitude: f64,
}

impl Point {
    pub fn new(latitude: f64, longitude: f64) -> Result<Self> {
        if latitude.abs() <= 90.0 && longitude.abs() <= 180.0 {
            return Ok(Self { latitude, longitude });
        }
        Err(Error::invalid(format!(
            "{latitude},{longitude} is no place on Earth: latitude is from -90 to 90, and longitude from -180 to 180"
        )))
    }

    /// By the haversine formula.
    pub fn distance_km(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let cosines = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let angle = haversine(other.latitude - self.latitude)
            + cosines * haversine(other.longitude - self.longitude);
        2.0 * EARTH_RADIUS_KM * angle.sqrt().min(1.0).asin()
    }
}

impl std::str::FromStr for Point {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once(',')
            .and_then(|(a, b)| a.trim().parse().ok().zip(b.trim().parse().ok()));
        let (latitude, longitude) = numbers
            .ok_or_else(|| Error::invalid("write the place as LAT,LON, such as 48.86,2.35"))?;
        Self::new(latitude, longitude)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ranking {
    Highest(String),
    Lowest(String),
    /// The fields of the latitude and the longitude are found by their usual names if not given.
    Nearest(Point, [Option<String>; 2]),
}

impl Ranking {
    /// Turns a score into a rank, of which the least is the best, and a rank back into its score.
    pub fn flip(&self, number: f64) -> f64 {
        if matches!(self, Self::Highest(_)) { 0.0 - number } else { number + 0.0 }
    }
}

/// Ties go by the record's text, which is the same wherever the record lies.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub rank: Score,
    /// A JSON object.
    pub record: String,
}
