//! Finds what stands outside a document's series and yet is about some of them: a total, or a word on one point.
//! No part may hold that.

use gridpost_xml::Element;

use crate::amounts::{is_named_as_total, is_quantity_attribute};
use crate::excerpts::LeftOut;
use crate::mentions::{Mention, Mentions};
use crate::{Excerpts, SeriesFormat, series};

/// How much goes with a total.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A header that holds one keeps its other elements.
    Narrow,
    /// The largest element around it that holds no series.
    Wide,
}

struct SurroundingsSearch<'a, 't> {
    excerpts: &'a Excerpts<'t>,
    mentions: &'a Mentions<'t>,
    is_some_point: &'a dyn Fn(&str) -> bool,
    reach: Reach,
    found: Vec<Element<'t>>,
}

impl<'t> Excerpts<'t> {
    /// `is_some_point` is true of a point that not every series is about. An error names what can neither stay nor go.
    pub fn what_to_leave_out(
        &self,
        mentions: &Mentions<'t>,
        is_some_point: &dyn Fn(&str) -> bool,
        reach: Reach,
    ) -> Result<Vec<LeftOut>, String> {
        let mut search = SurroundingsSearch { excerpts: self, mentions, is_some_point, reach, found: Vec::new() };
        search.around_series(self.tree.root())?;
        Ok(self.numbered(&search.found))
    }
}

impl<'t> SurroundingsSearch<'_, 't> {
    /// For the root, or another element that holds series.
    fn around_series(&mut self, holder: Element<'t>) -> Result<(), String> {
        self.refuse_in_own_tag(holder)?;
        let mut searched = holder.range().start;
        for child in holder.children() {
            self.refuse_point_in(holder, searched..child.range().start)?;
            searched = child.range().end;
            if self.excerpts.series_around(child).is_some() {
                continue;
            }
            if self.excerpts.covers_series(child) {
                self.around_series(child)?;
            } else {
                self.beside_series(child)?;
            }
        }
        self.refuse_point_in(holder, searched..holder.range().end)
    }

    fn beside_series(&mut self, element: Element<'t>) -> Result<(), String> {
        let has_amount = self.mentions.has_amount_within(element.range());
        let named = self.mentions.within(element.range());
        let point = named.iter().find(|mention| self.is_out_of_place(mention));
        // Leaving readings out would lose them for their owner, who would never know.
        let has_readings = has_amount && !is_named_as_total(element);
        if has_readings && named.iter().any(|mention| mention.is_named_as_point || self.is_out_of_place(mention)) {
            let name = element.name();
            let line = element.line();
            return Err(format!("`{name}` on line {line} has a point's readings; select it with `split.each` too"));
        }
        if point.is_some() {
            self.found.push(element);
        } else if has_amount {
            self.totals_in(element);
        }
        Ok(())
    }

    fn totals_in(&mut self, element: Element<'t>) {
        let start = element.range().start;
        let is_the_amount = self.mentions.has_amount_within(start..start + 1);
        let goes_whole =
            self.reach == Reach::Wide || is_the_amount || is_named_as_total(element) || has_periods(element);
        if goes_whole {
            return self.found.push(element);
        }
        for child in element.children().filter(|child| self.mentions.has_amount_within(child.range())) {
            self.totals_in(child);
        }
    }

    fn is_out_of_place(&self, mention: &Mention) -> bool {
        mention.is_copied && (self.is_some_point)(&mention.id)
    }

    fn refuse_point_in(&self, holder: Element<'t>, range: std::ops::Range<usize>) -> Result<(), String> {
        match self.mentions.within(range).iter().find(|mention| self.is_out_of_place(mention)) {
            Some(point) => Err(format!("`{}` on line {} names {}", holder.name(), holder.line(), point.id)),
            None => Ok(()),
        }
    }

    fn refuse_in_own_tag(&self, holder: Element<'t>) -> Result<(), String> {
        let mut total = None;
        holder.tree.dom.for_each_attribute_full(holder.id, |_, _, name, value| {
            if is_quantity_attribute(name, value) {
                total = Some(name.to_owned());
            }
        });
        match total {
            Some(name) => Err(format!("`{}` on line {} has a total, `{name}`", holder.name(), holder.line())),
            None => Ok(()),
        }
    }
}

fn has_periods(element: Element<'_>) -> bool {
    let has_any = |format| series::periods_in(element, format).is_ok_and(|periods| !periods.is_empty());
    has_any(SeriesFormat::Cim) || has_any(SeriesFormat::Nedu)
}
