//! The objects that a spec comes to on one cluster. Export uses a cluster with nothing in it.

use serde_json::{Value, json};

use crate::cluster::kube::collection::PACKAGES;
use crate::cluster::kube::object::{Key, OWNER, Object};
use crate::cluster::state::installed::{EDGES, Installed, PULLS};
use crate::cluster::state::live::Live;
use crate::cluster::{Refusal, Spec};
use crate::image_config::{self, BASE, PINS};
use crate::mirror;
use crate::oci::{Mirrors, Reference, Repository};
use crate::package::{Kind, Requirement, default_object_name};
use crate::project::{Graph, Locked, NameRef, PackageOptions, Pin};

/// What the names of objects start with when no project owns them.
const NO_OWNER: &str = "cli";

/// One locked package, as this cluster should have it.
#[derive(Clone)]
pub(crate) struct Member {
    pub locked: Locked,
    pub key: Key,
    /// Its `spec.package`.
    pub source: String,
    /// What the cluster pulls for it, after rewrites.
    pub pulls: Reference,
    /// Where the cluster pulls its separate runtime image.
    pub runtime: Option<Reference>,
    /// `None` if it is in place and is somebody else's to write.
    pub object: Option<Value>,
    /// Its place in the topological order: it depends only on packages of lower waves.
    pub wave: usize,
}

/// An image that a runtime config runs in place of a package's own.
#[derive(Clone)]
pub(crate) struct CustomRuntime {
    pub package: Repository,
    /// The name of the DeploymentRuntimeConfig.
    pub config: String,
    /// As it is written there. No ImageConfig rewrites it.
    pub image: String,
}

/// The packages and configs that a spec asks of one cluster, and what stands in their way.
#[derive(Clone, Default)]
pub(crate) struct Desired {
    /// Leaves first.
    pub members: Vec<Member>,
    /// ImageConfigs and DeploymentRuntimeConfigs of our own making.
    pub configs: Vec<Value>,
    /// The packages that the project owns and that have left its lock.
    pub leftovers: Vec<Key>,
    /// The live configs of ours that nothing needs any more.
    pub obsolete: Vec<Value>,
    pub custom_runtimes: Vec<CustomRuntime>,
    pub refusals: Vec<Refusal>,
}

struct Builder<'a> {
    spec: &'a Spec,
    live: &'a Live,
    graph: Graph<'a>,
    mirrors: Mirrors,
    desired: Desired,
}

impl Desired {
    /// `stays` says which leftovers remain, and so still need their configs.
    pub fn new(spec: &Spec, live: &Live, stays: impl Fn(&Key) -> bool) -> Self {
        let mirrors = Mirrors::default().or(spec.mirrors().into_iter().map(|mirror| mirror.rule));
        let mut builder = Builder { spec, live, graph: Graph::new(&spec.lock), mirrors, desired: Self::default() };
        // Such a lock pins none of the separate images that 1.x runs, so nothing has checked or mirrored them.
        if let Some(target) = spec.lock.crossplane.as_ref().filter(|target| live.crossplane.is_v1 && !target.is_v1()) {
            builder.refuse(Refusal::LockedForV2(target.clone()));
        }
        let (mut waves, cyclic) = builder.graph.waves();
        waves.push(cyclic);
        if spec.pin == Pin::Tag
            && let Some(cycle) = builder.graph.cycle()
        {
            builder.refuse(Refusal::Cycle(cycle.into_iter().cloned().collect()));
        }
        let ordered = waves.into_iter().enumerate().flat_map(|(wave, all)| all.into_iter().map(move |one| (wave, one)));
        let placed: Vec<_> = ordered.map(|(wave, locked)| (wave, locked, builder.adopt(locked))).collect();

        let is_adopted = |key: &Key| placed.iter().any(|(_, _, found)| found.is_some_and(|found| found.key() == *key));
        let owned = live.packages().filter(|package| builder.owns(package.object)).map(Installed::key);
        builder.desired.leftovers = owned.filter(|key| !is_adopted(key)).collect();
        let staying: Vec<_> =
            builder.desired.leftovers.iter().filter(|key| stays(key)).filter_map(|key| live.package(key)).collect();

        let rules = builder.rewrites(&staying);
        for (wave, locked, installed) in placed {
            builder.add(wave, locked, installed, &rules);
        }
        builder.finish(&staying)
    }

    pub fn member(&self, package: &Repository) -> Option<&Member> {
        self.members.iter().find(|member| member.locked.package == *package)
    }

    /// The members that we write, with their objects.
    pub fn managed(&self) -> impl Iterator<Item = (&Member, &Value)> {
        self.members.iter().filter_map(|member| Some((member, member.object.as_ref()?)))
    }
}

impl<'a> Builder<'a> {
    fn refuse(&mut self, refusal: Refusal) {
        self.desired.refusals.push(refusal);
    }

    fn owns(&self, object: &Value) -> bool {
        self.spec.owner.is_some() && object.label(OWNER) == self.spec.owner.as_deref()
    }

    fn prefix(&self) -> &'a str {
        self.spec.owner.as_deref().unwrap_or(NO_OWNER)
    }

    fn chosen_name(&self, package: &Repository) -> Option<&'a str> {
        self.spec.roots.get(package)?.name.as_deref()
    }

    fn name_for(&self, package: &Repository) -> String {
        self.chosen_name(package).map_or_else(|| default_object_name(package), Into::into)
    }

    /// The object that already stands for a package. Renaming one would delete its types.
    fn adopt(&mut self, locked: &Locked) -> Option<Installed<'a>> {
        let live = self.live;
        let package = &locked.package;
        let mirrored = self.mirrors.rule_for(package).and_then(|rule| rule.rename(package).ok());
        let is_it = |found: &Installed<'_>| {
            found.repository().is_some_and(|name| name == *package || Some(&name) == mirrored.as_ref())
        };
        let found: Vec<_> = live.packages().filter(is_it).collect();
        match found[..] {
            [] => {}
            [only] if only.kind == locked.kind => return Some(only),
            [only] => {
                self.refuse(Refusal::WrongKind { installed: only.key(), kind: locked.kind });
                return None;
            }
            [first, ..] => {
                let objects = found.iter().map(|found| found.key()).collect();
                self.refuse(Refusal::Duplicate { package: package.clone(), objects });
                return Some(first);
            }
        }
        let name = self.name_for(package);
        let holder = live.packages().find(|other| other.kind == locked.kind && other.name() == name)?;
        // A package that has moved to another registry is upgraded in place, which keeps its types.
        let has_left = holder.repository().is_none_or(|old| self.spec.lock.get(&old).is_none());
        if has_left && (self.owns(holder.object) || self.chosen_name(package).is_some()) {
            return Some(holder);
        }
        self.refuse(Refusal::NameTaken { package: package.clone(), key: holder.key(), by: holder.source().into() });
        None
    }

    fn is_needed_by(&self, config: &Value, package: Installed<'_>) -> bool {
        let pulled = image_config::rewrite(self.live.of_kind("ImageConfig"), package.source());
        image_config::prefixes(config).any(|prefix| package.source().starts_with(prefix) || pulled.starts_with(prefix))
            || package.object["spec"]["runtimeConfigRef"]["name"] == config.name()
    }

    /// The ImageConfigs, other than pins, that the cluster will have.
    fn rewrites(&mut self, staying: &[Installed<'_>]) -> Vec<Value> {
        let images = mirror::closure(&self.spec.lock);
        let mut rules =
            image_config::for_mirrors(self.prefix(), &self.spec.mirrors(), images.iter().map(Reference::repository));
        self.desired.configs.clone_from(&rules);
        rules.extend(self.spec.resources.iter().filter(|resource| resource["kind"] == "ImageConfig").cloned());
        let remains = |config: &&Value| {
            config.annotation(PINS).is_none()
                && !rules.iter().any(|rule| rule.name() == config.name())
                && (!self.is_generated(config) || staying.iter().any(|package| self.is_needed_by(config, *package)))
        };
        let others: Vec<_> = self.live.of_kind("ImageConfig").filter(remains).cloned().collect();
        rules.extend(others);
        rules
    }

    fn is_generated(&self, config: &Value) -> bool {
        self.owns(config) && config.name().starts_with(&format!("xpkg-{}-", self.prefix()))
    }

    /// Crossplane's Lock compares text, so under tag pins a package is written as its parents write it.
    fn source(&mut self, locked: &Locked, installed: Option<Installed<'_>>) -> String {
        let package = &locked.package;
        if self.spec.pin == Pin::Digest {
            return locked.reference().to_string();
        }
        let parents = self.graph.above(package).iter().filter_map(|link| link.parent);
        let edges: Vec<_> =
            parents.flat_map(|parent| &parent.depends_on).filter(|edge| edge.package == *package).collect();
        let mut spellings: Vec<_> =
            edges.iter().map(|edge| edge.spelled.as_deref().unwrap_or(package.as_str())).collect();
        spellings.sort_unstable();
        spellings.dedup();
        let by_digest = edges.iter().filter(|edge| matches!(edge.version, Requirement::Digest(_))).count();
        let reason = if spellings.len() > 1 {
            Some(format!("its dependants spell it both `{}` and `{}`", spellings[0], spellings[1]))
        } else if by_digest > 0 && by_digest < edges.len() {
            Some("one dependant asks for a digest and another for a range".into())
        } else if !self.live.crossplane.is_v1 && spellings.iter().any(|text| text.parse::<Repository>().is_err()) {
            Some("a dependant names it without a registry".into())
        } else {
            None
        };
        if let Some(reason) = reason {
            self.refuse(Refusal::NoTagPin { package: package.clone(), reason });
        }
        let as_installed = installed.filter(|found| found.repository().as_ref() == Some(package));
        let as_installed = as_installed.map(|found| Reference::split(found.source()).0);
        let name = spellings.first().copied().or(as_installed).unwrap_or(package.as_str());
        match locked.tag() {
            Some(tag) if by_digest == 0 => format!("{name}:{tag}"),
            _ => format!("{name}@{}", locked.digest),
        }
    }

    /// Whether a package is in place and not ours to write.
    fn leaves_alone(&mut self, locked: &Locked, installed: Installed<'_>) -> bool {
        let is_in_place = match installed.pinned_digest() {
            Some(digest) => digest == locked.digest,
            None => installed.reference().is_some_and(|found| found.tag() == locked.tag()),
        } && (self.spec.pin == Pin::Digest || installed.resolves());
        match installed.owner() {
            _ if self.spec.owner.is_none() => is_in_place && !self.spec.roots.contains_key(&locked.package),
            Some(owner) if !self.owns(installed.object) => {
                if !is_in_place {
                    self.refuse(Refusal::OtherOwner {
                        key: installed.key(),
                        owner: owner.into(),
                        has: installed.source().into(),
                        wanted: locked.short_version(),
                    });
                }
                true
            }
            _ => false,
        }
    }

    /// Where `rules` send an image, still by its digest.
    fn pulled(&mut self, image: &Reference, written: &str, rules: &[Value]) -> Reference {
        let mut rewritten = image_config::rewrite(rules, written);
        if rewritten == written {
            rewritten = image_config::rewrite(rules, &image.to_string());
        }
        match (rewritten.parse::<Reference>(), image.identifier().digest()) {
            (Ok(found), Some(digest)) if found.identifier().digest().is_none_or(|other| other == digest) => {
                found.repository().pinned(image.tag(), digest)
            }
            _ => {
                self.refuse(Refusal::BadRewrite { written: written.into(), rewritten });
                image.clone()
            }
        }
    }

    fn add(&mut self, wave: usize, locked: &Locked, installed: Option<Installed<'a>>, rules: &[Value]) {
        let name = installed.map_or_else(|| self.name_for(&locked.package), |found| found.name().into());
        let key = Key { api_version: PACKAGES.into(), kind: locked.kind.to_string(), namespace: String::new(), name };
        let foreign = installed.filter(|found| self.leaves_alone(locked, *found));
        let source = foreign.map_or_else(|| self.source(locked, installed), |found| found.source().into());
        // Another project's other version is refused already, and no rewrite is to blame for it.
        let is_other_version = foreign.and_then(Installed::pinned_digest).is_some_and(|digest| digest != locked.digest);
        let pulls =
            if is_other_version { locked.reference() } else { self.pulled(&locked.reference(), &source, rules) };
        let mut member = Member { locked: locked.clone(), key, source, pulls, runtime: None, object: None, wave };
        if foreign.is_none() {
            let rewritten = image_config::rewrite(rules, &member.source).parse::<Reference>();
            let is_pinned = rewritten.is_ok_and(|found| {
                found.repository() == member.pulls.repository() && found.identifier() == member.pulls.identifier()
            });
            if !is_pinned {
                self.desired.configs.push(image_config::pin(
                    self.prefix(),
                    &locked.package,
                    &member.source,
                    &member.pulls,
                ));
            }
            let mut options = self.spec.roots.get(&locked.package).cloned().unwrap_or_default().options;
            let restored = self.pin_runtime(&mut member, &mut options, installed, rules);
            member.object = Some(self.object(&member, &options, restored));
        }
        self.desired.members.push(member);
    }

    /// Crossplane 1.x runs the image that a package's metadata names, which no ImageConfig reaches.
    ///
    /// Returns the runtime config that comes back into use, if a copy of it is no longer needed.
    fn pin_runtime(
        &mut self,
        member: &mut Member,
        options: &mut PackageOptions,
        installed: Option<Installed<'a>>,
        rules: &[Value],
    ) -> Option<String> {
        let Self { live, spec, .. } = *self;
        let find = |name: &str| {
            let mut own = spec.resources.iter().filter(|resource| resource["kind"] == "DeploymentRuntimeConfig");
            own.find(|resource| resource.name() == name).or_else(|| live.get("DeploymentRuntimeConfig", name))
        };
        let current = installed.and_then(|found| found.object["spec"]["runtimeConfigRef"]["name"].as_str());
        let copied = current.and_then(find).and_then(|config| config.annotation(BASE));
        let chosen = options.runtime_config_ref.as_ref().map(|chosen| chosen.name.as_str());
        let base = chosen.or(copied).or(current).unwrap_or("default").to_owned();
        if let Some(image) = find(&base).and_then(image_config::image_in) {
            if member.locked.kind != Kind::Configuration {
                let package = member.locked.package.clone();
                self.desired.custom_runtimes.push(CustomRuntime { package, config: base.clone(), image: image.into() });
            }
        } else if live.crossplane.is_v1
            && let Some(image) = &member.locked.runtime
        {
            let pulls = self.pulled(image, &image.to_string(), rules);
            let secret = image_config::pull_secret(rules, &pulls.to_string());
            let config = image_config::runtime_config(self.prefix(), (&base, find(&base)), &pulls.to_string(), secret);
            options.runtime_config_ref = Some(NameRef::new(config.name()));
            member.runtime = Some(pulls);
            self.desired.configs.retain(|other| other.name() != config.name());
            self.desired.configs.push(config);
            return None;
        }
        // Pointing the package at the copy made xpkg the manager of `runtimeConfigRef`. If xpkg now left the
        // field out, the server would drop it, so it goes on writing the name that was there before.
        let remembered =
            installed.and_then(|found| found.object.annotation(BASE)).filter(|name| Some(*name) == current);
        if chosen.is_some() || copied.or(remembered).is_none() {
            return None;
        }
        options.runtime_config_ref = Some(NameRef::new(&base));
        Some(base)
    }

    fn object(&self, member: &Member, options: &PackageOptions, restored: Option<String>) -> Value {
        let mut spec = json!({"package": member.source, "skipDependencyResolution": self.spec.pin == Pin::Digest});
        if let (Some(spec), Value::Object(options)) = (spec.as_object_mut(), json!(options)) {
            spec.extend(options);
        }
        let mut annotations = json!({PULLS: member.pulls, EDGES: json!(member.locked.depends_on).to_string()});
        if let Some(restored) = restored {
            annotations[BASE] = restored.into();
        }
        let metadata = json!({"name": member.key.name, "annotations": annotations});
        self.spec.labelled(json!({"apiVersion": PACKAGES, "kind": member.key.kind, "metadata": metadata, "spec": spec}))
    }

    fn finish(mut self, staying: &[Installed<'_>]) -> Desired {
        let configs = std::mem::take(&mut self.desired.configs);
        self.desired.configs = configs.into_iter().map(|config| self.spec.labelled(config)).collect();
        let is_replaced_pin = |config: &Value| {
            let is_of = |(member, _): (&Member, _)| config.annotation(PINS) == Some(member.locked.package.as_str());
            self.desired.managed().any(is_of)
        };
        let is_obsolete = |config: &&Value| {
            !self.desired.configs.iter().chain(&self.spec.resources).any(|wanted| wanted.key() == config.key())
                && (is_replaced_pin(config)
                    || self.is_generated(config) && !staying.iter().any(|found| self.is_needed_by(config, *found)))
        };
        let live = self.live.of_kind("ImageConfig").chain(self.live.of_kind("DeploymentRuntimeConfig"));
        self.desired.obsolete = live.filter(is_obsolete).cloned().collect();
        self.desired
    }
}
