// The conformance suite also includes the end-to-end tests of HumanEvalComm, Okanagan, bias and mitigation, with
// interruptions.
import "../bias.test.ts";
import "../humanevalcomm.test.ts";
