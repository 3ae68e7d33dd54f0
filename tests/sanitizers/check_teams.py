"""`python check_teams.py OP...` checks these ops' cooperative calls in a build with the sanitizers."""

import sys

from support.team_calls import TEAM_CALLS

outcomes = [call.check(sanitize=True) for call in TEAM_CALLS.values() if call.op in sys.argv[1:]]
print(f"{len(outcomes)} calls")
sys.exit("\n".join(failure for outcome in outcomes for failure in outcome.failures) or 0)
