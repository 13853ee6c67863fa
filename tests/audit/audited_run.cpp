#include "audit/audited_run.h"

#include "engine/path_choice.h"
#include "engine/stepper.h"

namespace lockstep::audit {

TrainedModel::TrainedModel(const ModelDefinition& row, const TrainingSettings& settings,
                           Device& device)
    : settings_(settings),
      device_(device),
      model_(model_from(row, starting_weights(row, settings.seed), settings.t_len)),
      starting_(model_.values) {
  settings_.graph = false;
  const auto engine = engine::choose_path(model_, settings_, device).engine;
  engine::Stepper stepper(*engine, device, starting_, {settings.batch, settings.t_len, row.lattice},
                          settings_);
  while (stepper.steps_done() < settings.steps) stepper.advance(1);
  const engine::Reals weights = engine->read(engine::Quantity::kWeights);
  for (size_t i = 0; i < weights.size(); ++i)
    model_.values[i].assign(weights[i].begin(), weights[i].end());
  state_ = {engine->read(engine::Quantity::kFirstMoments),
            engine->read(engine::Quantity::kSecondMoments), settings.steps};
}

checks::AuditedSteps TrainedModel::audit(Precision precision, int batch) const {
  TrainingSettings settings = settings_;
  settings.precision = precision;
  settings.batch = batch;
  return checks::audit_steps(model_, starting_, state_, settings, device_, [] {});
}

}  // namespace lockstep::audit
