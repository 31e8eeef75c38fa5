//! The table of cases: a file for each area, beside its twin in `peers/forms/`.

mod attention;
mod contractions;
mod convolutions;
mod model;
mod primitives;
mod rows;
mod samples;

use crate::Case;
use std::collections::BTreeSet;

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
    let mut names = BTreeSet::new();
    for case in &mut cases {
        let mut distinctions = [case.size.name().into()].into_iter().chain((2..).map(|number| format!("#{number}")));
        while !names.insert(case.name()) {
            case.notes.extend(distinctions.next());
        }
    }
    cases
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Aim, Size};

    #[test]
    fn each_aim_has_a_case_and_each_timed_operation_meets_pytorch() {
        let cases = all();
        for aim in Aim::ALL {
            assert!(cases.iter().any(|case| case.aims.contains(aim)), "{aim:?}");
        }
        for case in &cases {
            let is_compared =
                cases.iter().any(|other| other.operation == case.operation && other.size >= Size::Counted);
            assert!(is_compared && !case.expected.is_empty(), "{}", case.name());
        }
    }
}
