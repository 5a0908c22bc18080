// Prints, for ours and then the peer's, the microseconds for a row and the mean result.
import { readFileSync } from "node:fs";
import { predict } from "./Ours.js";
import { score } from "./Peer.js";

const arrays = readFileSync("rows.csv", "ascii").trim().split("\n").map((line) => line.split(",").map(Number));
const objects = JSON.parse(JSON.stringify(arrays.map((values) => Object.fromEntries(values.map((x, j) => [`f${j}`, x])))));

for (const [call, rows] of [[predict, objects], [score, arrays]]) {
    let best = Infinity, total = 0;
    for (const end = performance.now() + 1000 * process.argv[2]; performance.now() < end; ) {
        const start = performance.now();
        total = rows.reduce((sum, row) => sum + call(row), 0);
        best = Math.min(best, performance.now() - start);
    }
    console.log((1000 * best) / rows.length, total / rows.length);
}
