//! A figure's recent history, on one line.

use std::collections::VecDeque;

pub(super) const MAX_WIDTH: usize = 60;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// One value for each round, oldest first. It is unknown in a round that failed.
#[derive(Default)]
pub(super) struct Plot(VecDeque<Option<f64>>);

impl Plot {
    pub(super) fn push(&mut self, value: Option<f64>) {
        if self.0.len() == MAX_WIDTH {
            self.0.pop_front();
        }
        self.0.push_back(value);
    }

    /// The latest values, scaled from zero to the highest of them. Only zero has the lowest bar.
    pub(super) fn draw(&self, width: usize) -> String {
        let values = self.0.iter().skip(self.0.len().saturating_sub(width));
        let highest = values.clone().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let bar = |value: f64| BARS[(value / highest * (BARS.len() - 1) as f64).ceil() as usize];
        let bars = String::from_iter(values.map(|value| value.map_or(' ', bar)));
        format!("{bars:>width$}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plot_is_scaled_to_what_it_shows_and_has_gaps_for_failures() {
        let mut plot = Plot::default();
        for value in [Some(1e9), Some(0.0), Some(1.0), None, Some(50.0), Some(100.0)] {
            plot.push(value);
        }
        assert_eq!([plot.draw(5), plot.draw(7)], ["▁▂ ▅█", " █▁▂ ▂▂"]);
    }
}
