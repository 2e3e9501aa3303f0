"""Group the words of a model's vocabulary by k-means."""

from timing import Stopwatch, make_parser, race, report  # isort: skip (before NumPy)

import bert
import hub
import numpy as np
from sklearn.cluster import KMeans

import cykernels as ck


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--clusters", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=20, help="the most")
    parser.add_argument("--words", nargs="+", default=["violin", "tuesday", "copper"])
    options = parser.parse_args()
    table = hub.read_weights(bert.MODEL, "")["embeddings.word_embeddings.weight"]
    id_of = hub.read_json(bert.MODEL, "tokenizer.json")["model"]["vocab"]
    if unknown := set(options.words) - id_of.keys():
        parser.error(f"the vocabulary lacks these words: {', '.join(sorted(unknown))}")

    def with_cykernels(watch: Stopwatch) -> float:
        found = ck.kmeans(table, options.clusters, max_iter=options.rounds)
        watch.lap("all")
        return found.inertia

    def with_scikit_learn(watch: Stopwatch) -> float:
        found = KMeans(options.clusters, max_iter=options.rounds, random_state=0).fit(table)
        watch.lap("all")
        return found.inertia_

    runs = race({"scikit-learn": with_scikit_learn, "cykernels": with_cykernels}, options.runs)
    labels = ck.kmeans(table, options.clusters, max_iter=options.rounds).labels
    words = np.array(sorted(id_of, key=id_of.get))
    note = f"It finds {options.clusters} clusters of {len(table)} words, in at most "
    note += f"{options.rounds} rounds. In one cluster are:\n\n"
    for word in options.words:
        note += f"- with *{word}*: {', '.join(words[labels == labels[id_of[word]]][:8])}\n"
    report("inertia", runs, f"{note}\n", options.record)


if __name__ == "__main__":
    main()
