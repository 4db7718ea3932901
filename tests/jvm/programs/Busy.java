import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Sorts, hashes and allocates, and checks its own results. Each round prints its time. */
public class Busy {
    static int length(String text) {
        try {
            return text.length();
        } catch (NullPointerException absent) {
            return -1;
        }
    }

    static long round() {
        Map<String, Integer> counts = new HashMap<>();
        int[] numbers = new int[20000];
        long sum = 0;
        for (int i = 0, x = 1; i < numbers.length; i++) {
            x = x * 1103515245 + 12345;
            numbers[i] = x >>> 12;
            counts.merge(Integer.toString(x >>> 22, 36), 1, Integer::sum);
        }
        Arrays.sort(numbers);
        for (Map.Entry<String, Integer> entry : counts.entrySet())
            sum += length(entry.getValue() == 9 ? null : entry.getKey()) * entry.getValue();
        return sum + numbers[777];
    }

    /** ROUNDS, or 0 to go on until its input ends. */
    public static void main(String[] arguments) {
        int rounds = Integer.parseInt(arguments[0]);
        long expected = round();
        Thread worker = new Thread(() -> {
            for (int i = 0; i < rounds || rounds == 0; i++) {
                long start = System.nanoTime();
                if (round() != expected)
                    Runtime.getRuntime().halt(3);
                System.out.println(System.nanoTime() - start);
            }
        }, "a worker with a long name");
        worker.setDaemon(rounds == 0);
        worker.start();
        try {
            while (rounds == 0 && System.in.read() >= 0)
                continue;
        } catch (java.io.IOException error) {
            throw new IllegalStateException(error);
        }
    }
}
