//! The work that a launch is credited with, for algorithms whose indexes differ in worth.

#[derive(Clone, Debug, Default)]
pub struct WorkDone {
    /// The work done. Divided by time, it gives the displayed rate.
    pub amount: f64,
    /// The number of results that a correct device is expected to find in this work.
    pub results: f64,
    pub basis: Option<RateBasis>,
    /// How often each step of the search ran, such as Fermat tests. Summed by name.
    pub counts: Vec<(&'static str, u64)>,
}

/// What an amount stands for, where that depends on the job.
#[derive(Clone, Copy, Debug)]
pub struct RateBasis {
    /// The grade of result that the amount counts. Amounts of different grades cannot be added.
    pub grade: u32,
    pub blocks_per_amount: f64,
}

/// The labels for results that are counted by grade, such as Primecoin's chains by length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grading {
    /// The field in JSON.
    pub field: &'static str,
    /// What the results are called, in the plural.
    pub results: &'static str,
    /// What a grade measures.
    pub measure: &'static str,
}
