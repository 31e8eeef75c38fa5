//! Where the cubes of a kernel with a `cluster_dim` are.

use crate::{Values, each_device};
use biplane::Feature;
use cubecl_core::{self as cubecl, prelude::*};

/// Writes three numbers for each cube, whose digits are z, y and x.
#[cube(launch, cluster_dim = CubeDim::new_3d(2, 1, 3))]
fn locate(places: &mut [u32]) {
    places[3 * CUBE_POS] = 100 * CUBE_POS_Z + 10 * CUBE_POS_Y + CUBE_POS_X;
    places[3 * CUBE_POS + 1] = 100 * CUBE_POS_CLUSTER_Z + 10 * CUBE_POS_CLUSTER_Y + CUBE_POS_CLUSTER_X;
    places[3 * CUBE_POS + 2] = 100 * CUBE_COUNT_Z + 10 * CUBE_COUNT_Y + CUBE_COUNT_X;
}

#[test]
fn cubes_in_clusters_keep_their_places() {
    each_device(|device, client| {
        let launch = |[x, y, z]: [u32; 3]| {
            let places = Values::new(client, vec![0_u32; 3 * 48]);
            locate::launch(client, CubeCount::new_3d(x, y, z), CubeDim::new_single(), places.arg());
            places
        };
        if !device.target().has(Feature::Clusters) {
            return launch([4, 2, 6]).assert_fails("has no clusters");
        }
        let cubes = (0..48).map(|cube| [cube % 4, cube / 4 % 2, cube / 8]);
        let expected = cubes.flat_map(|[x, y, z]| [100 * z + 10 * y + x, 100 * (z % 3) + x % 2, 624]);
        assert_eq!(launch([4, 2, 6]).read(), Vec::from_iter(expected));
        launch([4, 2, 4]).assert_fails("it runs in clusters of [2, 1, 3] cubes, but the launch has [4, 2, 4]");
    });
}
