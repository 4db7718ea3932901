import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntBinaryOperator;
import java.util.function.IntUnaryOperator;

/** Deterministic programs, each on a thread of its name. Their rounds repeat with a period of 16. */
public class Flows {
    static native void tick();

    static native int throughNative(int n);

    static void mark() {
        tick();
    }

    static int random(int x) {
        return (x * 1103515245 + 12345) & 0x7fffffff;
    }

    interface Shape {
        int area(int scale);
    }

    static class Square implements Shape {
        int side = 3;

        public int area(int scale) {
            return side * side * scale;
        }
    }

    static class Strip implements Shape {
        int length = 7;

        public int area(int scale) {
            if (scale > 40) {
                length ^= 0;
                return length;
            }
            return length + scale;
        }
    }

    static class Pair implements Shape {
        Shape first = new Square(), second = new Strip();

        public int area(int scale) {
            return first.area(scale) - second.area(scale + 1);
        }
    }

    abstract static class Program extends Thread {
        int rounds, sum;

        abstract int work(int seed);

        @Override
        public void run() {
            for (int round = 0; round < rounds; round++) {
                mark();
                sum += work(round & 15);
            }
            mark();
        }
    }

    static class Virtual extends Program {
        Shape[] shapes = {new Square(), new Strip(), new Pair()};

        int fib(int n) {
            return n < 2 ? n : fib(n - 1) + fib(n - 2);
        }

        int work(int x) {
            int total = fib(x & 3);
            for (int i = 0; i < 8; i++) {
                x = random(x);
                total += shapes[(x >> 8) % 3].area(x >> 16 & 63);
            }
            return total;
        }
    }

    static class Switches extends Program {
        int[] cells = new int[4];

        int dense(int op, int value) {
            switch (op) {
            case 0: cells[0] = value; return 11;
            case 1: cells[1] = value; return 12;
            case 2: return value * 3;
            case 3: cells[2]++;
            case 4: return value ^ cells[2];
            default: return -value;
            }
        }

        long sparse(int key) {
            switch (key) {
            case 0: return cells[0];
            case 100: return cells[1] + 5L;
            case 300: cells[3] = 1; break;
            case 700: cells[3] = 2; break;
            }
            return key;
        }

        int work(int x) {
            int total = 0;
            for (int i = 0; i < 8; i++) {
                x = random(x);
                total += dense(x >> 8 & 7, i) + sparse((x >> 12 & 7) * 100);
                total += 1000;
            }
            return total;
        }
    }

    static class Exceptions extends Program {
        static class Refusal extends RuntimeException {
            Refusal() {
                super(null, null, false, false);
            }
        }

        int cleanups;

        int check(int depth, int x) {
            if (depth > 0) {
                try {
                    return check(depth - 1, x) + 1;
                } finally {
                    cleanups++;
                }
            }
            if (x % 5 == 0)
                throw new Refusal();
            return x;
        }

        int work(int x) {
            int total = 0;
            for (int i = 0; i < 4; i++) {
                x = random(x);
                try {
                    total += check(x >> 8 & 3, x >> 12);
                } catch (Refusal refusal) {
                    total--;
                }
            }
            return total;
        }
    }

    static class Lambdas extends Program {
        static int fold(int n, IntUnaryOperator map, IntBinaryOperator join) {
            int total = 0;
            while (n != 0) {
                total = join.applyAsInt(total, map.applyAsInt(n));
                n >>= 1;
            }
            return total;
        }

        int work(int x) {
            return fold(x + 20, v -> v * x, Integer::sum) + fold(x + 9, Flows::random, (a, b) -> a ^ b)
                + fold(x, v -> v + 1, (a, b) -> a * 31 + b);
        }
    }

    static class Library extends Program {
        int work(int x) {
            Map<Integer, Integer> counts = new HashMap<>();
            List<Integer> keys = new ArrayList<>();
            for (int i = 0; i < 5; i++) {
                x = random(x);
                keys.add(x >> 8 & 7);
            }
            for (Integer key : keys)
                counts.merge(key, 1, Integer::sum);
            return counts.size();
        }
    }

    static int calledBack(int n) {
        return n % 2 == 0 ? n / 2 : throughNative(n - 1);
    }

    static class Native extends Program {
        int work(int x) {
            return throughNative(x) + throughNative(x + 3);
        }
    }

    /** What C2 rewrites: conditional moves, an unrolled loop, and intrinsics. */
    static class Branchless extends Program {
        int[] data = new int[40];

        int work(int x) {
            int total = 0;
            for (int i = 0; i < data.length; i++)
                data[i] = x * i;
            for (int i = 0; i < 6; i++) {
                x = random(x);
                int low = x >> 8 & 255, high = x >> 16 & 255;
                total += low > high ? low : high;
                total += Math.min(low, 99) + Integer.bitCount(x);
            }
            return total + data[7];
        }
    }

    /** ROUNDS PROGRAM... They all run at once. */
    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("oracle");
        List<Program> programs = new ArrayList<>();
        for (int i = 1; i < arguments.length; i++) {
            Program program =
                (Program) Class.forName("Flows$" + arguments[i]).getDeclaredConstructor().newInstance();
            program.rounds = Integer.parseInt(arguments[0]);
            program.setName(arguments[i]);
            programs.add(program);
        }
        for (Program program : programs)
            program.start();
        for (Program program : programs) {
            program.join();
            System.out.println(program.sum);
        }
    }
}
