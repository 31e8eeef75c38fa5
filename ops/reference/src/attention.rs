//! Attention, one head of one sequence at a time.

/// The result for each query, and the logarithm of its sum of exponentials.
///
/// `score` takes a query's and a key's numbers and their product. It gives `None` for a key that the query does not
/// see, whose value then does not count. As in PyTorch, scores that are all negative infinity give weights of zero.
pub fn attend(
    queries: &[&[f64]],
    keys: &[&[f64]],
    values: &[&[f64]],
    value_size: usize,
    score: impl Fn(usize, usize, f64) -> Option<f64>,
) -> Vec<(Vec<f64>, f64)> {
    let one = |(i, query): (usize, &&[f64])| {
        let product = |key: &[f64]| query.iter().zip(key).map(|(a, b)| a * b).sum();
        let seen: Vec<_> = (0..keys.len()).filter_map(|j| Some((score(i, j, product(keys[j]))?, values[j]))).collect();
        let masked = seen.iter().all(|&(score, _)| score == f64::NEG_INFINITY);
        let peak = seen.iter().map(|&(score, _)| score).fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = seen.iter().map(|(score, _)| (score - peak).exp()).sum();
        let mut result = vec![0.0; value_size];
        for (score, value) in seen {
            let weight = if masked { 0.0 } else { (score - peak).exp() / total };
            result.iter_mut().zip(value).for_each(|(sum, value)| *sum += weight * value);
        }
        (result, if masked { f64::NEG_INFINITY } else { peak + total.ln() })
    };
    queries.iter().enumerate().map(one).collect()
}
