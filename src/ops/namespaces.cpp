// The names under which `linalg` and `special` repeat other ops. Each is an op of its own, so that
// an override can tell them apart.
#include "ops/table.h"

namespace rushlight {

void register_namespaces(OpTable& table) {
  table.alias("linalg_matmul", "matmul", kFactory);
  table.alias("linalg_matrix_exp", "matrix_exp", kFactory);
  table.alias("linalg_matrix_power", "matrix_power", kFactory);
  table.alias("special_digamma", "digamma", kFactory);
  table.alias("special_erf", "erf", kFactory);
  table.alias("special_erfc", "erfc", kFactory);
  table.alias("special_erfinv", "erfinv", kFactory);
  table.alias("special_exp2", "exp2", kFactory);
  table.alias("special_expit", "sigmoid", kFactory);
  table.alias("special_expm1", "expm1", kFactory);
  table.alias("special_gammainc", "igamma", kFactory);
  table.alias("special_gammaincc", "igammac", kFactory);
  table.alias("special_gammaln", "lgamma", kFactory);
  table.alias("special_i0", "i0", kFactory);
  table.alias("special_log1p", "log1p", kFactory);
  table.alias("special_log_softmax", "log_softmax", kFactory);
  table.alias("special_logit", "logit", kFactory);
  table.alias("special_logsumexp", "logsumexp", kFactory);
  table.alias("special_modified_bessel_i0", "i0", kFactory);
  table.alias("special_modified_bessel_i1", "special_i1", kFactory);
  table.alias("special_multigammaln", "mvlgamma", kFactory);
  table.alias("special_polygamma", "polygamma", kFactory);
  table.alias("special_psi", "digamma", kFactory);
  table.alias("special_round", "round", kFactory);
  table.alias("special_sinc", "sinc", kFactory);
  table.alias("special_softmax", "softmax", kFactory);
  table.alias("special_xlogy", "xlogy", kFactory);
}

}  // namespace rushlight
