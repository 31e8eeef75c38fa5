use biplane::prelude::*;

macro_rules! never_unequal {
    () => {
        fn ne(&self, _: &Self) -> bool {
            false
        }
    };
}

#[device]
struct Level(u32);

#[device]
impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    never_unequal!();
}

fn main() {}
