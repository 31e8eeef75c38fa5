use biplane::prelude::*;

fn main() {
    let scale = 2.0;
    let _ = fuse!(|x: f32| x * scale);
}
