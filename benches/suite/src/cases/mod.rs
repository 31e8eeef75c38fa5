//! The table of cases: a file for each area, beside its twin in `peers/forms/`.

mod attention;
mod contractions;
mod convolutions;
mod model;
mod primitives;
mod rows;
mod samples;

use crate::Case;

/// Every case, each with a name of its own.
pub(crate) fn all() -> Vec<Case> {
    let areas = [
        contractions::cases,
        attention::cases,
        model::cases,
        rows::cases,
        primitives::cases,
        convolutions::cases,
        samples::cases,
    ];
    let mut cases: Vec<_> = areas.into_iter().flat_map(|area| area()).collect();
    let names: Vec<_> = cases.iter().map(Case::name).collect();
    for (at, case) in cases.iter_mut().enumerate() {
        let earlier = names[..at].iter().filter(|name| **name == names[at]).count();
        if earlier > 0 {
            case.note(format!("#{}", earlier + 1));
        }
    }
    cases
}
