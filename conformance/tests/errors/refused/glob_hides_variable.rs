use biplane::prelude::*;

mod shapes {
    pub fn side() {}
}

#[device]
fn area(side: u32) -> u32 {
    use shapes::*;
    let _ = side;
    1
}

fn main() {}
