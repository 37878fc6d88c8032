//! Proves a guard for each finding: it puts a proposal in force, and plays a clean run and the trial again.

use anyhow::Result;
use fencepost_analysis::search::{Difference, Evidence, Finding, Play, Proposal, Trial};

use super::{
    explore::Explorer,
    inputs::Given,
    install::Installed,
    player::Twist,
    results::{Guarded, say},
};

/// How often a proposal may grow. Each rule can uncover a write that the first refusal had prevented.
const ROUNDS: usize = 3;
/// How often the trial must end well.
const PLAYS: usize = 2;

/// What has come of the plays under a proposal.
enum Attempt {
    /// The finding is gone, and no harm lasts. These differences pass.
    Stopped(Vec<Difference>),
    HarmRemains(Box<Play>, Vec<Difference>),
    /// The guard is in the way of a clean run, or the fault no longer occurs.
    Unsound,
}

impl Explorer<'_> {
    /// Fencepost must be running in the cluster.
    pub(crate) async fn prove_guards(&mut self) -> Result<()> {
        self.explore_stated_workloads().await?;
        for index in 0..self.results.findings.len() {
            say(&format!("Looking for guard {} of {}.", index + 1, self.results.findings.len()));
            let finding = self.results.findings[index].clone();
            let guarded = self.prove(&finding, self.results.origins[index].reference).await?;
            self.results.origins[index].guarded = guarded;
        }
        Ok(())
    }

    async fn prove(&mut self, finding: &Finding, reference: usize) -> Result<Guarded> {
        let mut proposal = Proposal::default();
        let mut harmful = (finding.play.clone(), finding.differences.clone());
        let mut outcome = Guarded::NoRuleFits;
        for _ in 0..ROUNDS {
            let cleans: Vec<_> = self.references.iter().flat_map(|reference| &reference.cleans).collect();
            let samples = &self.player.samples.first;
            if !proposal.extend(Evidence { samples, cleans: &cleans, play: &harmful.0, differences: &harmful.1 }) {
                break;
            }
            outcome = Guarded::NotProven;
            let mut installed = Installed::new(&self.player.stage.cluster, "");
            let attempt = self.attempt(&proposal, &mut installed, finding, reference).await;
            self.player.clear().await?;
            installed.remove().await;
            match attempt? {
                Attempt::Stopped(remaining) => return Ok(Guarded::Proven { proposal, remaining }),
                Attempt::HarmRemains(play, differences) => harmful = (*play, differences),
                Attempt::Unsound => break,
            }
        }
        Ok(outcome)
    }

    async fn attempt(
        &mut self,
        proposal: &Proposal,
        installed: &mut Installed,
        finding: &Finding,
        reference: usize,
    ) -> Result<Attempt> {
        self.player.clear().await?;
        for mut object in proposal.manifests() {
            // A guard of -f may have the proposal's name.
            object["metadata"]["name"] = format!("proof-{}", fastrand::u32(..)).into();
            let guard = Given { object, place: "a proposed guard".to_owned() };
            if let Err(error) = installed.enforce(guard, &self.player.run.user.username).await {
                say(&format!("{error:#}"));
                return Ok(Attempt::Unsound);
            }
        }
        let trial = &finding.trial;
        self.player.pace = self.paces[reference];
        if !self.lets_a_clean_run_through(trial, reference).await? {
            return Ok(Attempt::Unsound);
        }
        let mut remaining: Vec<Difference> = Vec::new();
        for _ in 0..PLAYS {
            let Some(play) = self.play_trial(trial, reference, true).await? else { return Ok(Attempt::Unsound) };
            let differences = self.judge(trial, &play, reference);
            if differences.iter().any(|it| it.counts_beside(finding.worst())) {
                return Ok(Attempt::HarmRemains(play.into(), differences));
            }
            remaining.retain(|known| !differences.iter().any(|it| it.is_like(known)));
            remaining.extend(differences);
        }
        Ok(Attempt::Stopped(remaining))
    }

    async fn lets_a_clean_run_through(&mut self, trial: &Trial, reference: usize) -> Result<bool> {
        let Some(play) = self.play_workload(trial, Twist::None, reference, true).await? else { return Ok(false) };
        Ok(play.refused == 0 && self.judge(trial, &play, reference).is_empty())
    }
}
