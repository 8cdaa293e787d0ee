//! The order that their dependencies put a batch's jobs in.

/// The step at which each job can start, counting from 1. `waits_on` has, for each job, the indices
/// of those before it. The error is a cycle: each of its jobs waits for the next, and the last for
/// the first.
pub fn steps(waits_on: &[Vec<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut steps: Vec<Option<usize>> = vec![None; waits_on.len()];
    for step in 1.. {
        let is_ready = |job: &usize| {
            steps[*job].is_none() && waits_on[*job].iter().all(|before| steps[*before].is_some())
        };
        let ready: Vec<usize> = (0..steps.len()).filter(is_ready).collect();
        if ready.is_empty() {
            break;
        }
        ready.into_iter().for_each(|job| steps[job] = Some(step));
    }

    // Each job that is left waits for another that is left, so following them comes round.
    let is_left = |job: &usize| steps[*job].is_none();
    let (mut path, mut next) = (Vec::new(), (0..steps.len()).find(is_left));
    while let Some(job) = next {
        if let Some(start) = path.iter().position(|seen| *seen == job) {
            return Err(path.split_off(start));
        }
        path.push(job);
        next = waits_on[job].iter().copied().find(is_left);
    }
    Ok(steps.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::steps;

    #[test]
    fn jobs_get_steps_or_a_cycle_is_found() {
        for (waits_on, expected) in [
            (vec![vec![], vec![]], Ok(vec![1, 1])),
            (vec![vec![1, 2], vec![2], vec![]], Ok(vec![3, 2, 1])),
            (vec![vec![0]], Err(vec![0])),
            (vec![vec![1], vec![3, 2], vec![1], vec![]], Err(vec![1, 2])),
        ] {
            assert_eq!(steps(&waits_on), expected, "{waits_on:?}");
        }
    }
}
