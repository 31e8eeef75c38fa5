//! What fragments do besides a plain product: other types, edges, tiles, reductions, and one product after another.

use biplane::{
    fp8::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz},
    mma::{A, Accumulator, B, Best, Chained, Choice, Element, Fragment, Major, On, PerColumn, PerRow, Tf32},
    prelude::*,
    tile::{Tile, Tiles},
};
use biplane_conformance::{assert_mentions, failure, on_each_device};

/// Small integers, so that every sum is exact, and with no symmetry.
fn entry(salt: usize, row: usize, column: usize) -> f32 {
    ((row * 31 + column * 17 + row * column + salt) % 13 / 2) as f32 - 3.0
}

fn matrix<T>(rows: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * columns).map(|at| element(at / columns, at % columns)).collect()
}

fn product_entry(depth: usize, row: usize, column: usize) -> f32 {
    (0..depth).map(|k| entry(1, row, k) * entry(2, k, column)).sum()
}

fn one_plane(device: &Device) -> Grid {
    Grid::new(1, device.plane_width())
}

/// Each plane takes 32 × 32 of a product of any size.
#[kernel]
fn masked_product<U: Element, V: Element, T: Number, I: Choice>(
    a: &[U],
    b: &[V],
    c: &mut [T],
    m: usize,
    n: usize,
    k: usize,
) {
    let (row, column) = (32 * block::index_x(), 32 * block::index_y());
    let mut sum = Fragment::<Accumulator, T, 32, 32, I>::fill(T::ZERO);
    for first in (0..k).step_by(32) {
        let a = Fragment::<A, U, 32, 32, I>::load_masked(a, k, Major::Row, [m, k], [row, first]);
        let b = Fragment::<B, V, 32, 32, I>::load_masked(b, k, Major::Column, [k, n], [first, column]);
        sum.accumulate(a, b);
    }
    sum.store_masked(c, n + 1, Major::Row, [m, n], [row, column]);
}

/// The product is right where the card has an instruction for it, and is refused with a list where it has none.
fn check_product<U: Element, V: Element, T: Number, I: Choice>(
    device: &Device,
    left: fn(f32) -> U,
    right: fn(f32) -> V,
) -> biplane::Result<()> {
    let (m, n, k) = (37, 33, 41);
    let a = device.upload(&matrix(m, k, |row, k| left(entry(1, row, k))))?;
    let b = device.upload(&matrix(n, k, |column, k| right(entry(2, k, column))))?;
    let mut c = device.upload(&vec![T::ONE; (m + 1) * (n + 1)])?;
    // The last blocks are wholly outside.
    let (grid, call) = (Grid::new([3, 2], device.plane_width()), masked_product::<U, V, T, I>(&a, &b, &mut c, m, n, k));
    if mma::best_instruction::<U, V, T, I>(device.target()).is_none() {
        let parts = [device.target().name, "has no matrix instruction", &device.target().matrix_summary()];
        assert_mentions(&failure(device, grid, call), &parts);
        return Ok(());
    }
    device.launch(grid, call)?;
    let want = |row, column| if row < m && column < n { T::from_f32(product_entry(k, row, column)) } else { T::ONE };
    assert_eq!(c.to_vec()?, matrix(m + 1, n + 1, want), "{}", std::any::type_name::<(U, V, T, I)>());
    Ok(())
}

#[test]
fn products_of_ragged_matrices_are_exact_in_each_type() {
    on_each_device(|device| {
        check_product::<bf16, bf16, f32, Best>(device, bf16::from_f32, bf16::from_f32)?;
        check_product::<i8, i8, i32, Best>(device, |x| x as i8, |x| x as i8)?;
        check_product::<f32, f32, f32, Tf32>(device, |x| x, |x| x)?;
        check_product::<f64, f64, f64, Best>(device, f64::from, f64::from)?;
        check_product::<F8E4M3, F8E5M2, f32, Best>(device, F8E4M3::from_f32, F8E5M2::from_f32)?;
        check_product::<F8E5M2Fnuz, F8E4M3Fnuz, f32, Best>(device, F8E5M2Fnuz::from_f32, F8E4M3Fnuz::from_f32)
    });
}

#[test]
fn a_product_runs_on_the_chosen_instruction_or_is_refused() {
    on_each_device(|device| {
        check_product::<f16, f16, f32, On<32, 32, 8>>(device, f16::from_f32, f16::from_f32)?;
        check_product::<f16, f16, f16, Best>(device, f16::from_f32, f16::from_f32)?;
        check_product::<f16, bf16, f32, Best>(device, f16::from_f32, bf16::from_f32)
    });
}

#[test]
fn a_masked_matrix_must_fit_its_slice_unless_it_is_empty() {
    on_each_device(|device| {
        let (a, mut c) = (device.zeros::<f16>(20)?, device.zeros::<f32>(20)?);
        device.launch(one_plane(device), masked_product::<_, _, _, Best>(&a, &a, &mut c, 0, 4, 5))?;
        device.sync()?;
        for (rows, text) in [(5, "5×5 matrix"), (1 << 62 | 1, "4611686018427387905×5 matrix")] {
            let error = failure(device, one_plane(device), masked_product::<_, _, _, Best>(&a, &a, &mut c, rows, 3, 5));
            assert_mentions(&error, &["fragments.rs", text, "length 20"]);
        }
        Ok(())
    });
}

/// Asks what the card has, and uses `f32` factors only if it keeps all their bits.
#[kernel]
fn exact_if_possible(x: f32, out: &mut [f32], shape: &mut [usize]) {
    if let Some(found) = mma::instruction::<f32, f32, f32, Best>() {
        let mut sum = Fragment::<Accumulator, f32, 16, 16>::fill(0.0);
        let identity = Fragment::<B, f32, 16, 16>::from_fn(|k, column| if k == column { 1.0 } else { 0.0 });
        sum.accumulate(Fragment::<A, f32, 16, 16>::fill(x), identity);
        sum.store(out, 16, Major::Row);
        if plane::elect() {
            (shape[0], shape[1], shape[2]) = (found.k, found.b.thread.1, found.c.slots);
        }
    }
}

#[test]
fn a_kernel_sees_the_catalogue_and_f32_stays_f32() {
    on_each_device(|device| {
        let (x, mut out, mut shape) = (1.0 + f32::EPSILON, device.zeros(256)?, device.zeros(3)?);
        device.launch(one_plane(device), exact_if_possible(x, &mut out, &mut shape))?;
        let want = match device.target().best_matrix_instruction([mma::catalogue::Element::F32; 3]) {
            Some(row) => (x, [row.k, row.layouts[1].thread[1], row.layouts[2].slots()].map(|n| n as usize)),
            None => (0.0, [0; 3]),
        };
        assert_eq!((out.to_vec()?, shape.to_vec()?), (vec![want.0; 256], want.1.to_vec()));
        Ok(())
    });
}

const HEAD: usize = 32;
const KEYS: usize = 64;

/// One plane's 16 queries attend to the keys 32 at a time, which pass through tiles.
#[kernel]
fn attention(q: &[f16], k: &[f16], v: &[f16], out: &mut [f16], peaks: &mut [f32]) {
    let tiles = Tiles::<f16, 32, HEAD, 2>::shared();
    let q = Fragment::<A, f16, 16, HEAD>::load(q, HEAD, Major::Row);
    let mut sum = Fragment::<Accumulator, f32, 16, HEAD>::fill(0.0);
    let (mut peak, mut total) = (PerRow::<f32, 16>::fill(f32::MIN), PerRow::<f32, 16>::fill(0.0));
    for first in (0..KEYS).step_by(32) {
        for at in (8 * block::thread()..32 * HEAD).step_by(8 * block::size()) {
            tiles.at(0).write(at / HEAD, at % HEAD, Vector::<f16, 8>::load(k, first * HEAD + at).0);
        }
        Fragment::<B, f16, 32, HEAD>::load(&v[first * HEAD..], HEAD, Major::Row).store_tile(
            tiles.at(1),
            0,
            0,
            Major::Row,
        );
        block::sync();
        let mut scores = Fragment::<Accumulator, f32, 16, 32>::fill(0.0);
        scores.accumulate(q, Fragment::load_tile(tiles.at(0), 0, 0, Major::Column));
        let scores = scores.map_indexed(|row, key, x| if first + key <= 3 * row { x / 16.0 } else { f32::MIN });
        let higher = peak.zip_map(scores.reduce_rows(|a, b| a.max(b)), |a, b| a.max(b));
        let scale = peak.zip_map(higher, |old, new| (old - new).exp());
        let weights = scores.zip_rows(higher, |x, peak| (x - peak).exp());
        total = total.zip_map(scale, |a, b| a * b).zip_map(weights.reduce_rows_in_lane(|a, b| a + b), |a, b| a + b);
        sum = sum.zip_rows(scale, |a, b| a * b);
        let v = Fragment::<B, f16, 32, HEAD, Chained>::load_tile(tiles.at(1), 0, 0, Major::Row);
        sum.accumulate(weights.cast::<f16>().into_role(), v);
        peak = higher;
        block::sync();
    }
    let total = total.reduce_lanes(|a, b| a + b);
    sum.zip_rows(total, |x, total| x / total).cast::<f16>().store(out, HEAD, Major::Row);
    peak.for_each(|row, peak| peaks[row] += peak);
}

#[test]
fn attention_with_an_online_softmax_is_portable() {
    on_each_device(|device| {
        let upload = |rows, element: fn(usize, usize) -> f32| {
            device.upload(&matrix(rows, HEAD, |row, column| f16::from_f32(element(row, column))))
        };
        let (q, k) = (upload(16, |row, i| entry(1, row, i))?, upload(KEYS, |key, i| entry(2, i, key))?);
        let (v, mut out, mut peaks) =
            (upload(KEYS, |key, i| entry(3, key, i))?, device.zeros(16 * HEAD)?, device.zeros(16)?);
        device.launch(one_plane(device), attention(&q, &k, &v, &mut out, &mut peaks))?;
        for (row, (got, peak)) in out.to_vec()?.chunks(HEAD).zip(peaks.to_vec()?).enumerate() {
            let scores: Vec<_> = (0..=3 * row).map(|key| product_entry(HEAD, row, key) / 16.0).collect();
            assert_eq!(peak, scores.iter().copied().fold(f32::MIN, f32::max));
            let total: f32 = scores.iter().map(|score| score.exp()).sum();
            for (i, got) in got.iter().enumerate() {
                let want: f32 =
                    scores.iter().enumerate().map(|(key, score)| score.exp() / total * entry(3, key, i)).sum();
                assert!((got.to_f32() - want).abs() < 5e-3, "{got} for {want} at {row}, {i}");
            }
        }
        Ok(())
    });
}

#[kernel]
fn centre_columns(out: &mut [f32], bytes: &mut [F8E4M3]) {
    let x = Fragment::<Accumulator, f32, 48, 16>::from_fn(|row, column| ((row * row + 3 * column) % 7) as f32);
    x.map(F8E4M3::from_f32).store(bytes, 16, Major::Row);
    let shift = PerColumn::<f32, 16>::from_fn(|column| column as f32);
    let sums = x.reduce_columns(|a, b| a + b).zip_map(shift, |a, b| a + b);
    let centred = x.zip_columns(sums, |x, sum| x - sum).zip_map(x, |a, b| a * b);
    centred.transpose::<Accumulator, Best>().store(out, 48, Major::Row);
}

#[test]
fn columns_reduce_and_accumulators_transpose_and_narrow() {
    on_each_device(|device| {
        let (mut out, mut bytes) = (device.zeros(16 * 48)?, device.zeros(16 * 48)?);
        device.launch(one_plane(device), centre_columns(&mut out, &mut bytes))?;
        let x = |row: usize, column: usize| ((row * row + 3 * column) % 7) as f32;
        let sum = |column| (0..48).map(|row| x(row, column)).sum::<f32>() + column as f32;
        assert_eq!(out.to_vec()?, matrix(16, 48, |column, row| (x(row, column) - sum(column)) * x(row, column)));
        assert_eq!(bytes.to_vec()?, matrix(48, 16, |row, column| F8E4M3::from_f32(x(row, column))));
        Ok(())
    });
}

#[kernel]
fn reduce_in_some_lanes(out: &mut [f32]) {
    if plane::lane() < 5 {
        Fragment::<Accumulator, f32, 16, 16>::fill(1.0).reduce_rows(|a, b| a + b).for_each(|row, sum| out[row] = sum);
    }
}

#[kernel]
fn tile_corner(out: &mut [f32], row: usize, column: usize) {
    let tile = Tile::<f32, 32, 32>::shared();
    for at in (block::thread()..1024).step_by(block::size()) {
        tile.set(at / 32, at % 32, at as f32);
    }
    block::sync();
    let corner = Fragment::<Accumulator, f32, 16, 16>::load_tile(tile, row, column, Major::Row);
    corner.map_indexed(|i, j, x| x + tile.get(j, i) + tile.read::<2>(1, 2)[1]).store(out, 16, Major::Row);
}

#[test]
fn a_fragment_is_read_from_any_row_of_a_tile_and_misuse_is_reported() {
    on_each_device(|device| {
        let (grid, mut out) = (one_plane(device), device.zeros(256)?);
        device.launch(grid, tile_corner(&mut out, 13, 12))?;
        assert_eq!(out.to_vec()?, matrix(16, 16, |i, j| ((13 + i) * 32 + 12 + j + j * 32 + i + 35) as f32));
        let outside = failure(device, grid, tile_corner(&mut out, 17, 12));
        assert_mentions(&outside, &["fragments.rs", "row 17, column 12", "32×32 tile"]);
        assert_mentions(&failure(device, grid, tile_corner(&mut out, 13, 2)), &["column 2", "multiple of 4"]);
        assert_mentions(&failure(device, grid, reduce_in_some_lanes(&mut out)), &["every thread of the plane"]);
        Ok(())
    });
}

/// Four planes take 64 × 64 each of a 128 × 128 product, with both factors row-major.
#[kernel(no_runtime_checks)]
fn tiled_product(a: &[Vector<bf16, 8>], b: &[Vector<bf16, 8>], c: &mut [f32], steps: usize) {
    if steps > 1 << 10 || a.len() < 1024 * steps || b.len() < 1024 * steps || c.len() < 128 * 128 {
        return;
    }
    let (left, right) = (Tile::<bf16, 128, 64>::shared(), Tile::<bf16, 64, 128>::shared());
    let (row, column) = (plane::index() / 2 * 64, plane::index() % 2 * 64);
    let mut sum = Fragment::<Accumulator, f32, 64, 64>::fill(0.0);
    for step in 0..steps {
        for round in 0..1024 / block::size() {
            let at = round * block::size() + block::thread();
            left.write(at / 8, at % 8 * 8, a[1024 * step + at].0);
            right.write(at / 16, at % 16 * 8, b[1024 * step + at].0);
        }
        block::sync();
        for half in 0..2 {
            let a = Fragment::<A, bf16, 64, 32>::load_tile(left, row, 32 * half, Major::Row);
            sum.accumulate(a, Fragment::<B, bf16, 32, 64>::load_tile(right, 32 * half, column, Major::Row));
        }
        block::sync();
    }
    sum.store(&mut c[row * 128 + column..], 128, Major::Row);
}

#[test]
fn a_product_from_tiles_needs_no_checks() {
    on_each_device(|device| {
        let chunk = |element: &dyn Fn(usize) -> f32| Vector::from_fn(|i| bf16::from_f32(element(i)));
        // A is stored a tile at a time.
        let a = matrix(256, 8, |line, at| chunk(&|i| entry(1, line % 128, line / 128 * 64 + 8 * at + i)));
        let b = matrix(128, 16, |k, at| chunk(&|i| entry(2, k, 8 * at + i)));
        let (a, b, mut c) = (device.upload(&a)?, device.upload(&b)?, device.zeros(128 * 128)?);
        device.launch(Grid::new(1, 4 * device.plane_width()), tiled_product(&a, &b, &mut c, 2))?;
        assert_eq!(c.to_vec()?, matrix(128, 128, |row, column| product_entry(128, row, column)));
        Ok(())
    });
}

#[kernel]
fn extremes<I: Choice>(x: &[f32], rows: &mut [f32], columns: &mut [f32]) {
    let x = Fragment::<Accumulator, f32, 32, 64, I>::load(x, 64, Major::Row);
    x.reduce_rows(|a, b| a + b).for_each(|row, sum| rows[row] += sum);
    x.reduce_columns(|a, b| a.max(b)).for_each(|column, most| columns[column] += most);
}

fn check_extremes<I: Choice>(device: &Device) -> biplane::Result<()> {
    let at = |row, column| entry(1, row, column) + (row * column % 61) as f32;
    let (x, mut rows, mut columns) = (device.upload(&matrix(32, 64, at))?, device.zeros(32)?, device.zeros(64)?);
    device.launch(one_plane(device), extremes::<I>(&x, &mut rows, &mut columns))?;
    assert_eq!(rows.to_vec()?, matrix(32, 1, |row, _| (0..64).map(|column| at(row, column)).sum::<f32>()));
    assert_eq!(
        columns.to_vec()?,
        matrix(1, 64, |_, column| (0..32).map(|row| at(row, column)).fold(f32::MIN, f32::max))
    );
    Ok(())
}

#[test]
fn reductions_follow_the_chosen_instruction() {
    on_each_device(|device| {
        if mma::best_instruction::<f16, f16, f32, On<32, 32, 8>>(device.target()).is_some() {
            check_extremes::<On<32, 32, 8>>(device)?;
            check_extremes::<On<4, 4, 4>>(device)?;
        }
        check_extremes::<Best>(device)
    });
}

/// Widens 8-bit weights in registers, and narrows the result for a second product with them.
#[kernel]
fn quantised<const DEPTH: usize>(x: &[f16], weights: &[i8], out: &mut [i32]) {
    let weights = Fragment::<B, i8, DEPTH, DEPTH>::load(weights, DEPTH, Major::Row);
    let mut first = Fragment::<Accumulator, f32, 16, DEPTH>::fill(0.0);
    first.accumulate(Fragment::<A, f16, 16, DEPTH>::load(x, DEPTH, Major::Row), weights.cast::<f16>());
    let mut second = Fragment::<Accumulator, i32, 16, DEPTH>::fill(0);
    second.accumulate(first.cast::<i8>().into_role(), weights);
    second.store(out, DEPTH, Major::Row);
}

#[test]
fn factors_change_size_in_registers() {
    on_each_device(|device| {
        let x = device.upload(&matrix(16, 32, |row, k| f16::from_f32(entry(1, row, k))))?;
        let (weights, mut out) = (device.upload(&matrix(32, 32, |k, at| entry(2, k, at) as i8))?, device.zeros(512)?);
        device.launch(one_plane(device), quantised::<32>(&x, &weights, &mut out))?;
        let term = |row, k, column| i32::from(product_entry(32, row, k) as i8) * entry(2, k, column) as i32;
        assert_eq!(out.to_vec()?, matrix(16, 32, |row, column| (0..32).map(|k| term(row, k, column)).sum::<i32>()));
        let shallow = failure(device, one_plane(device), quantised::<16>(&x, &weights, &mut out));
        assert_mentions(&shallow, &["16×16 fragment of i8", "multiple of 32"]);
        Ok(())
    });
}
