//! Where the steps of a period begin and end.

use gridpost_domain::Calendar;
use jiff::civil::Time;
use jiff::{SignedDuration, Span, Timestamp, Zoned};

/// When the European gas day begins.
pub(super) const GAS_DAY: Time = Time::constant(6, 0, 0, 0);

pub(crate) struct Grid {
    pub start: Zoned,
    pub end: Timestamp,
    resolution: Span,
    /// Steps are counted from here. It lies before the start where the first step is short.
    anchor: Zoned,
    /// The resolution, where it is in hours or less and so needs no calendar.
    exact_step: Option<SignedDuration>,
    /// Whether the period's end may cut its last step short.
    allows_short_tail: bool,
}

/// What a period says of itself.
pub(super) struct PeriodOutline<'a> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub resolution: &'a str,
    pub repeats_values: bool,
}

impl Grid {
    pub(super) fn of(
        outline: &PeriodOutline<'_>,
        calendar: &Calendar,
        last_position: impl Fn() -> i64,
    ) -> Result<Self, String> {
        let text = outline.resolution;
        let resolution = text.parse().ok().filter(|span: &Span| span.is_positive());
        let resolution = resolution.ok_or_else(|| format!("{text:?} is not a resolution"))?;
        let [start, end] = [outline.start, outline.end].map(|time| time.to_zoned(calendar.zone.clone()));
        let exact_step = SignedDuration::try_from(resolution).ok();
        // Calendar steps from any other moment were counted in another time zone, and would drift from the sender's.
        if exact_step.is_none() && !starts_day(&start, calendar) {
            let local = start.strftime("%F %H:%M");
            let zone = calendar.zone.iana_name().unwrap_or("its time zone");
            return Err(format!(
                "the period has steps of {text} and starts at {local} in {zone}, where no day starts; \
                 set the message type's `time_zone` to the sender's"
            ));
        }
        let ends_with_a_day = exact_step.is_none() && end.time() == start.time();
        let allows_short_tail = outline.repeats_values || ends_with_a_day;
        let mut grid =
            Self { anchor: start.clone(), start, end: outline.end, resolution, exact_step, allows_short_tail };
        if let Some(anchor) = grid.start_of_calendar_step(&end, last_position) {
            grid.anchor = anchor;
        }
        Ok(grid)
    }

    /// Months that begin on the 12th are the calendar's, the first one short. That is unless they plainly run from
    /// 12th to 12th.
    fn start_of_calendar_step(&self, end: &Zoned, last_position: impl Fn() -> i64) -> Option<Zoned> {
        let months = self.months_in_a_step()?;
        // Quarters and years have their place in the year.
        let months_into_step = |time: &Zoned| if 12 % months == 0 { (i32::from(time.month()) - 1) % months } else { 0 };
        let starts_step = |time: &Zoned| time.day() == 1 && months_into_step(time) == 0;
        if self.start.day() == 1 && (starts_step(&self.start) || !starts_step(end)) {
            return None;
        }
        if self.steps_until(self.end).is_some_and(|steps| last_position() <= steps) {
            return None;
        }
        self.start.first_of_month().ok()?.checked_sub(Span::new().months(months_into_step(&self.start))).ok()
    }

    pub(super) fn months_in_a_step(&self) -> Option<i32> {
        Some(12 * i32::from(self.resolution.get_years()) + self.resolution.get_months()).filter(|months| *months > 0)
    }

    /// Hours and minutes add exactly; days and months follow the calendar, so such a day may have 23 or 25 hours.
    pub fn slot(&self, position: i64) -> Option<(Timestamp, Timestamp)> {
        if position < 1 {
            return None;
        }
        let start = self.boundary(position - 1)?;
        let end = self.boundary(position)?;
        (end <= self.end || self.allows_short_tail && start < self.end).then_some((start, end.min(self.end)))
    }

    fn boundary(&self, steps: i64) -> Option<Timestamp> {
        if let Some((step, steps)) = self.exact_step.zip(i32::try_from(steps).ok()) {
            return self.start.timestamp().checked_add(step.checked_mul(steps)?).ok();
        }
        let boundary = self.anchor.checked_add(self.resolution.checked_mul(steps).ok()?).ok()?;
        Some(boundary.timestamp().max(self.start.timestamp()))
    }

    /// `None` for a time that falls inside a step.
    pub fn steps_until(&self, time: Timestamp) -> Option<i64> {
        let mut least = 0;
        let mut most = i64::MAX;
        while least < most {
            let middle = least + (most - least) / 2;
            if self.boundary(middle).is_some_and(|it| it < time) { least = middle + 1 } else { most = middle }
        }
        (self.boundary(least) == Some(time)).then_some(least)
    }
}

fn starts_day(time: &Zoned, calendar: &Calendar) -> bool {
    time.time() == GAS_DAY
        || calendar.starts_day(time.timestamp())
        || time.start_of_day().is_ok_and(|midnight| midnight == *time)
}
